#include "model/exchange/import.h"
#include "checkpoint/commands.h"

#include "base/descriptor.h"

typedef struct {
    const char *input, *output;
    cli_list files, maps, skips, vocabs;
    int64_t seed;
    pl_import_options options;
} import_job;

/* A pipe cannot be looked into first, so the options say what it holds. */
static pl_weights_format choose_format(const import_job *job, const char *path)
{
    bool for_vectors = job->options.table || job->options.lower || job->options.limit;
    bool for_tensors = job->maps.count || job->skips.count || job->vocabs.count;
    pl_weights_format format =
        for_vectors && !pl_is_regular_file(path) ? PL_WEIGHTS_VECTORS : pl_weights_format_of(path);
    if (format == PL_WEIGHTS_VECTORS && for_tensors)
        cli_usage_error("--map, --skip and --vocab are for HDF5 and safetensors, and %s is neither", path);
    if (format != PL_WEIGHTS_VECTORS && for_vectors)
        cli_usage_error("--table, --lower and --limit are for word vectors, and %s holds tensors", path);
    return format;
}

static bool import_file(const import_job *job, pl_checkpoint *checkpoint, const char *path, pl_error *err)
{
    pl_weights_format format = choose_format(job, path);
    pl_bytes report = {0};
    bool ok = format == PL_WEIGHTS_VECTORS ? pl_import_vectors(checkpoint, path, &job->options, &report, err)
                                           : pl_import_tensors(checkpoint, path, format, &job->options, &report, err);
    for (char *rest = report.at; ok && rest && *rest;)
        cli_note("%s: %s", path, strsep(&rest, "\n"));
    pl_release(&report);
    return ok;
}

static bool run(void *context, pl_error *err)
{
    const import_job *job = context;
    pl_checkpoint *checkpoint = pl_checkpoint_load(job->input, true, err);
    bool ok = checkpoint != NULL;
    pl_each(path, &job->files)
        ok = ok && import_file(job, checkpoint, *path, err);
    ok = ok && pl_checkpoint_save(checkpoint, job->output, err);
    pl_checkpoint_free(checkpoint);
    return ok;
}

int checkpoint_import(int argc, char **argv)
{
    import_job job = {0};
    const cli_option options[] = {
        CHECKPOINT_OPTION(&job.input, "the checkpoint to start from"),
        CLI_OUTPUT(&job.output),
        {"map", 0, CLI_LIST, &job.maps, "PARAM=EXPR", "make PARAM with + transpose concat beside stack gates reshape"},
        {"skip", 0, CLI_LIST, &job.skips, "NAME", "leave the parameters that match NAME as they are"},
        {"vocab", 0, CLI_LIST, &job.vocabs, "VOCAB=LIST", "the file's list of the words that its rows stand for"},
        {"table", 0, CLI_TEXT, &job.options.table, "PARAM", "put word vectors in PARAM; needed if they come in a pipe"},
        {"lower", 0, CLI_FLAG, &job.options.lower, NULL, "give a word without a vector that of its lower-case form"},
        {"limit", 0, CLI_COUNT, &job.options.limit, "N", "read only the first N vectors"},
        {"add-words", 0, CLI_FLAG, &job.options.add_words, NULL, "add the file's other words to the vocabulary"},
        {"seed", 0, CLI_WHOLE, &job.seed, "N", "for the other weights of added words (default 0)"},
        {0},
    };
    const cli_tool tool = {
        "checkpoint import", "-c CKPT [OPTION]... [WEIGHTS]...",
        "Replaces weights by those of an HDF5 or safetensors file (/params/NAME or NAME), or by word vectors\n"
        "(GloVe, word2vec or fastText). --map, --skip and --vocab may be repeated.",
        "  checkpoint import -c start.h5 --lower glove.6B.300d.txt.gz -o start.h5\n"
        "  checkpoint import -c start.h5 lstm.safetensors -o start.h5 \\\n"
        "      --map 'w = beside(weight_ih_l0, weight_hh_l0)' --map 'b = bias_ih_l0 + bias_hh_l0'",
        options};
    job.files = cli_parse(&tool, argc, argv);
    if (!job.input)
        cli_usage_error("give the checkpoint with -c");
    job.options.maps = (pl_texts){job.maps.at, job.maps.count};
    job.options.skips = (pl_texts){job.skips.at, job.skips.count};
    job.options.vocabs = (pl_texts){job.vocabs.at, job.vocabs.count};
    job.options.seed = (uint64_t)job.seed;
    int status = cli_run(run, &job);
    pl_release(&job.maps);
    pl_release(&job.skips);
    pl_release(&job.vocabs);
    return status;
}
