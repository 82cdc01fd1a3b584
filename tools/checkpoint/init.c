#include "checkpoint/commands.h"
#include "model/pretrained/pretrained.h"

#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    cli_list traces, defines;
    const char *output, *pretrained, *model;
    int64_t seed;
} init_job;

static bool give_pieces(const void *folder, pl_model *model, pl_error *err)
{
    if (folder)
        return pl_pretrained_give_pieces(folder, model, err);
    pl_each(vocab, &model->vocabs)
        if (vocab->pretrained)
            return pl_fail(err, "the model starts from a published one; name its folder with --pretrained");
    return true;
}

static pl_checkpoint *start(const init_job *job, const pl_pretrained *folder, pl_bytes *report, pl_error *err)
{
    pl_source source = {0};
    pl_names *counted = NULL;
    pl_model *model = NULL;
    if (job->traces.count)
        model = checkpoint_count(&job->traces, give_pieces, folder, &counted, err);
    else if (checkpoint_source(job->model, &job->defines, &source, err))
        model = pl_pretrained_model(folder, &source, err);
    pl_source_free(&source);
    if (!model)
        return NULL;
    return folder ? pl_pretrained_checkpoint(folder, model, counted, (uint64_t)job->seed, report, err)
                  : pl_checkpoint_new(model, counted, (uint64_t)job->seed, err);
}

static bool run(void *context, pl_error *err)
{
    const init_job *job = context;
    pl_bytes report = {0};
    pl_pretrained *folder = job->pretrained ? pl_pretrained_open(job->pretrained, err) : NULL;
    pl_checkpoint *checkpoint = folder || !job->pretrained ? start(job, folder, &report, err) : NULL;
    bool ok = checkpoint && pl_checkpoint_save(checkpoint, job->output, err);
    checkpoint_tell(&report, ok);
    pl_checkpoint_free(checkpoint);
    pl_pretrained_free(folder);
    return ok;
}

int checkpoint_init(int argc, char **argv)
{
    init_job job = {0};
    const cli_option options[] = {
        {"seed", 0, CLI_WHOLE, &job.seed, "N", "for the weights (default 0)"},
        {"pretrained", 0, CLI_TEXT, &job.pretrained, "DIR", "start from this published encoder; TRACES are optional"},
        {"model", 'm', CLI_TEXT, &job.model, "MODEL", "without TRACES: this model, not the folder's own"},
        {"define", 'D', CLI_LIST, &job.defines, "NAME=VALUE", "without TRACES: override a constant of the model"},
        CLI_OUTPUT(&job.output),
        {0},
    };
    const cli_tool tool = {"checkpoint init", "[OPTION]... [TRACES]...",
                           "Builds the vocabularies of the model in TRACES, and draws its first weights.",
                           "  checkpoint init --seed 1 train.h5 -o start.h5\n"
                           "  checkpoint init --pretrained all-MiniLM-L6-v2 -o minilm.h5",
                           options};
    job.traces = cli_parse(&tool, argc, argv);
    if (job.pretrained)
        job.traces = checkpoint_given(job.traces, argc, argv);
    if (job.traces.count && (job.model || job.defines.count))
        cli_usage_error("traces bring their own model; -m and -D are for --pretrained without them");
    struct stat input; /* a script's own pipe may never end, so it cannot be read to see what it holds */
    if (!job.traces.count && !fstat(STDIN_FILENO, &input) && S_ISFIFO(input.st_mode))
        cli_note("with --pretrained, traces are read from a pipe only if they are named as -");
    int status = cli_run(run, &job);
    pl_release(&job.defines);
    return status;
}
