/* Makes, changes and examines checkpoints. */
#include "checkpoint/commands.h"

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"init", checkpoint_init},       {"apply", checkpoint_apply},     {"info", checkpoint_info},
    {"import", checkpoint_import},   {"export", checkpoint_export},   {"diff", checkpoint_diff},
    {"average", checkpoint_average}, {"remodel", checkpoint_remodel},
};

static const cli_tool tool = {
    "checkpoint",
    "COMMAND [OPTION]... [FILE]...",
    "Makes, changes and examines checkpoints. Each command has its own --help.\n\n"
    "  init     build the vocabularies from traces, and draw the first weights, or take a published encoder's\n"
    "  remodel  move a checkpoint to an edited model\n"
    "  apply    take one optimiser step on gradients\n"
    "  info     describe a checkpoint\n"
    "  import   take weights from HDF5, safetensors or word vectors\n"
    "  export   write safetensors, word vectors or a published encoder's folder\n"
    "  diff     compare two checkpoints\n"
    "  average  take the mean of several",
    "  checkpoint init --seed 1 train.h5 -o start.h5\n"
    "  checkpoint import -c start.h5 glove.txt.gz -o start.h5\n"
    "  checkpoint info start.h5",
    (const cli_option[]){{0}},
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > 1 && i < PL_COUNT(commands); i++)
        if (!strcmp(argv[1], commands[i].name))
            return commands[i].run(argc - 1, argv + 1);
    cli_parse(&tool, PL_MIN(argc, 2), argv);
    cli_usage_error("the first argument must be init, remodel, apply, info, import, export, diff or average");
}
