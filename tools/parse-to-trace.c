/* Reads examples and writes the calls that a model makes on each; also selects, joins, dumps and counts them. */
#include "base/pool.h"
#include "batch/prepare/prepare.h"
#include "cli/cli.h"
#include "io/read/words.h"
#include "io/store/stream.h"
#include "model/pretrained/pretrained.h"

#include <sys/stat.h>

/* Threads read and write in turn, so more than a few only wait. */
enum { MOST_DEFAULT_THREADS = 4, MOST_THREADS = 64 };

typedef struct {
    pl_prepare_options prepare;
    const char *model, *checkpoint, *pretrained, *shard, *fold, *except_fold;
    cli_list defines, fields, kept;
    int64_t seed, threads;
    bool skip_bad, dump, with_ids, stats, json;
    _Atomic int64_t shortened;
} arguments;

static void forbid(bool wrong, const char *message)
{
    if (wrong)
        cli_usage_error("%s", message);
}

static pl_share parse_share(const char *option, const char *text)
{
    if (!text)
        return (pl_share){0};
    const char *slash = strchrnul(text, '/');
    pl_share share = {pl_parse_whole((pl_str){text, (size_t)(slash - text)}),
                      *slash ? pl_parse_whole(pl_str_of(slash + 1)) : 0};
    if (share.index < 0 || share.index >= share.count)
        cli_usage_error("%s takes I/N, with I from 0 to N - 1, not '%s'", option, text);
    return share;
}

static void settle(arguments *args, cli_list files)
{
    pl_prepare_options *prepare = &args->prepare;
    bool has_files = files.count > 1 || strcmp(files.at[0], "-") != 0;
    forbid(args->model && args->checkpoint, "give -m or -c, not both");
    forbid(args->defines.count && args->checkpoint, "-D cannot change a checkpoint's model; it goes with -m");
    forbid(args->defines.count && !args->model && !args->pretrained, "-D goes with -m");
    forbid(args->pretrained && args->checkpoint,
           "a checkpoint has all that it took from its folder; leave out --pretrained");
    forbid(args->fields.count && (has_files || prepare->input.format), "each --field names its own format and files");
    forbid(args->fold && args->except_fold, "give --fold or --except-fold, not both");
    forbid(args->dump && args->stats, "give --dump or --stats, not both");
    forbid(args->with_ids && !args->dump, "--with-ids goes with --dump");
    forbid(args->kept.count && (args->dump || args->stats), "--keep is for traces, not for --dump or --stats");
    forbid(args->json && !args->dump && !args->stats, "--json goes with --stats");

    prepare->input.paths = files.at;
    prepare->input.path_count = files.count;
    prepare->input.fields = args->fields.at;
    prepare->input.field_count = args->fields.count;
    prepare->model_name = args->model ?: args->checkpoint ?: args->pretrained;
    prepare->kept = args->kept.at;
    prepare->kept_count = args->kept.count;
    pl_each(field, &args->kept)
        prepare->input.with_source |= !strcmp(strrchr(*field, '.') ? strrchr(*field, '.') + 1 : *field, "source");
    prepare->input.impatient = args->skip_bad;
    prepare->report_skipped = args->skip_bad ? cli_report_skipped : NULL;
    prepare->selection.shard = parse_share("--shard", args->shard);
    prepare->selection.fold =
        args->fold ? parse_share("--fold", args->fold) : parse_share("--except-fold", args->except_fold);
    prepare->selection.except_fold = args->except_fold != NULL;
    prepare->selection.seed = (uint64_t)args->seed;
    int cores = pl_available_threads();
    prepare->threads = (int)(args->threads ? PL_MIN(args->threads, MOST_THREADS) : PL_MIN(cores, MOST_DEFAULT_THREADS));
    if (args->dump)
        prepare->product = args->with_ids ? PL_PREPARE_DUMP_WITH_IDS : PL_PREPARE_DUMP;
    if (args->stats)
        prepare->product = args->json ? PL_PREPARE_STATS_JSON : PL_PREPARE_STATS;
}

static bool is_trace_file(const char *path)
{
    pl_error ignored = {0};
    pl_table_reader *reader = pl_table_reader_open(path, "traces", &ignored);
    if (!reader)
        return false;
    pl_table_reader_free(reader);
    return true;
}

/* Only a regular file can be looked at and then read again. A pipe holds traces if nothing says how to parse it. */
static bool reads_traces(const arguments *args)
{
    const pl_reader_options *input = &args->prepare.input;
    if (input->format || input->field_count)
        return input->format && !strcmp(input->format, "traces");
    struct stat status;
    if (strcmp(input->paths[0], "-") != 0 && !stat(input->paths[0], &status) && S_ISREG(status.st_mode))
        return is_trace_file(input->paths[0]);
    return !args->prepare.model && !args->dump;
}

static bool run_on_examples(arguments *args, pl_error *err)
{
    pl_prepare_options *prepare = &args->prepare;
    forbid(!prepare->model && prepare->product == PL_PREPARE_TRACES,
           "name a model with -m or -c; without one, the input must be traces to join");
    if (!prepare->input.format && prepare->model)
        prepare->input.format = prepare->model->format;
    if (!pl_reader_check(&prepare->input, err))
        cli_usage_error("%s", err->text);
    pl_prepare_counts counts = {0};
    prepare->shortened = &args->shortened;
    if (!pl_prepare_examples(prepare, &counts, err))
        return false;
    if (args->shortened)
        cli_note("cut %lld input%s too long for the model", (long long)args->shortened,
                 args->shortened == 1 ? " that was" : "s that were");
    if (counts.skipped)
        cli_note("skipped %lld bad example%s of %lld", (long long)counts.skipped, counts.skipped == 1 ? "" : "s",
                 (long long)counts.read);
    return true;
}

static bool run_on_traces(const arguments *args, pl_error *err)
{
    const pl_prepare_options *prepare = &args->prepare;
    forbid(prepare->filter || prepare->kept_count || args->dump || prepare->input.columns || prepare->input.chunks,
           "--filter, --keep, --dump, --columns and --chunks need examples with -m, -c or -f, not traces");
    return pl_prepare_traces(prepare, err);
}

static pl_model *load_model(const arguments *args, pl_error *err)
{
    if (args->checkpoint)
        return pl_checkpoint_model(args->checkpoint, err);
    pl_source source = {0};
    pl_each(define, &args->defines)
        if (!pl_source_define(&source, *define, err))
            cli_usage_error("%s", err->text);
    pl_pretrained *folder = args->pretrained ? pl_pretrained_open(args->pretrained, err) : NULL;
    pl_model *model = NULL;
    if ((folder || !args->pretrained) && (!args->model || pl_source_read(&source, args->model, err)))
        model = folder ? pl_pretrained_model(folder, &source, err) : pl_model_load(&source, err);
    pl_pretrained_free(folder);
    pl_source_free(&source);
    return model;
}

static bool run(void *context, pl_error *err)
{
    arguments *args = context;
    pl_model *model = NULL;
    if (args->prepare.model_name && !(model = load_model(args, err)))
        return false;
    bool wants_vocabs = args->stats && args->checkpoint;
    pl_checkpoint *checkpoint = wants_vocabs ? pl_checkpoint_load(args->checkpoint, false, err) : NULL;
    args->prepare.model = model;
    args->prepare.vocabs = checkpoint ? checkpoint->vocabs : NULL;
    bool ok =
        (checkpoint || !wants_vocabs) && (reads_traces(args) ? run_on_traces(args, err) : run_on_examples(args, err));
    if (checkpoint)
        pl_checkpoint_free(checkpoint);
    if (model)
        pl_model_free(model);
    return ok;
}

int main(int argc, char **argv)
{
    static arguments args = {.prepare.selection.take = -1};
    pl_prepare_options *prepare = &args.prepare;
    const cli_option options[] = {
        {"model", 'm', CLI_TEXT, &args.model, "MODEL", "a .pleat file, or a bundled model's name"},
        {"define", 'D', CLI_LIST, &args.defines, "NAME=VALUE", "override a constant of the model"},
        {"checkpoint", 'c', CLI_TEXT, &args.checkpoint, "CKPT", "use the model in this checkpoint"},
        {"pretrained", 0, CLI_TEXT, &args.pretrained, "DIR", "take sizes and word pieces from this published encoder"},
        {"format", 'f', CLI_TEXT, &prepare->input.format, "FORMAT",
         "trees brackets conllu conll parents text tsv csv jsonl graphs tu hdf5 traces"},
        {"field", 0, CLI_LIST, &args.fields, "NAME=FORMAT:FILE", "zip several inputs into records; may be repeated"},
        {"columns", 0, CLI_TEXT, &prepare->input.columns, "NAME,...", "name the columns of conll, tsv or csv"},
        {"chunks", 0, CLI_COUNT, &prepare->input.chunks, "N", "cut running text into N long examples"},
        {"skip-bad", 0, CLI_FLAG, &args.skip_bad, NULL, "report bad examples, and go on without them"},
        {"filter", 0, CLI_TEXT, &prepare->filter, "EXPR", "only where this expression in `example` is true"},
        {"fold", 0, CLI_TEXT, &args.fold, "I/N", "only fold I of N random folds, from 0"},
        {"except-fold", 0, CLI_TEXT, &args.except_fold, "I/N", "all the other folds"},
        {"seed", 0, CLI_WHOLE, &args.seed, "N", "of the folds (0)"},
        {"shard", 0, CLI_TEXT, &args.shard, "I/N", "only every Nth example, starting at I"},
        {"skip", 0, CLI_WHOLE, &prepare->selection.skip, "N", "leave out the first N"},
        {"take", 0, CLI_WHOLE, &prepare->selection.take, "N", "stop after N"},
        {"keep", 0, CLI_LIST, &args.kept, "FIELD", "carry a field through to the results; may be repeated"},
        {"renumber", 0, CLI_FLAG, &prepare->renumber, NULL, "give ids by place in the output, not in the input"},
        {"dump", 0, CLI_FLAG, &args.dump, NULL, "write what the reader sees, as JSON Lines"},
        {"with-ids", 0, CLI_FLAG, &args.with_ids, NULL, "dump each example's id, file and line too"},
        {"stats", 0, CLI_FLAG, &args.stats, NULL, "write sizes, depths, labels and, with -c, unknown words"},
        {"json", 0, CLI_FLAG, &args.json, NULL, "write the statistics as JSON"},
        {"threads", 'j', CLI_COUNT, &args.threads, "N", "use N threads (all cores, up to 4)"},
        CLI_OUTPUT(&prepare->output),
        {0},
    };
    const cli_tool tool = {
        "parse-to-trace",
        "[-m MODEL | -c CKPT] [OPTION]... [FILE]...",
        "Read examples, and write the calls that a model makes on each. Given traces, join them.",
        "  parse-to-trace -m treelstm -D H=150 train.txt.gz -o train.h5\n"
        "  parse-to-trace -c model.h5 new.txt | schedule | run-forward -c model.h5 --json\n"
        "  parse-to-trace --except-fold 0/10 all.h5 -o train.h5\n"
        "  parse-to-trace -f conllu --stats dev.conllu",
        options,
    };
    settle(&args, cli_parse(&tool, argc, argv));
    return cli_run(run, &args);
}
