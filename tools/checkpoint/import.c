#include "model/exchange/import.h"
#include "checkpoint/commands.h"
#include "model/exchange/safetensors.h"

typedef struct {
    const char *input, *output;
    cli_list files, maps, skips, vocabs;
    int64_t seed;
    pl_import_options options;
} import_job;

static bool check_options(const import_job *job, pl_error *err)
{
    bool for_vectors = job->options.table || job->options.lower || job->options.limit;
    bool for_tensors = job->maps.count || job->skips.count || job->vocabs.count;
    bool vectors = false;
    bool tensors = false;
    bool ok = true;
    pl_arena arena = {0};
    pl_paths files = {0};
    pl_each(path, &job->files)
        ok = ok && pl_safetensors_list(*path, &arena, &files, err);
    pl_each(path, &files)
        *(pl_weights_format_of(*path, &job->options) == PL_WEIGHTS_VECTORS ? &vectors : &tensors) = true;
    pl_release(&files);
    pl_arena_free(&arena);
    if (ok && for_tensors && !tensors)
        cli_usage_error("--map, --skip and --vocab are for HDF5 and safetensors, and %s is neither", job->files.at[0]);
    if (ok && for_vectors && !vectors)
        cli_usage_error("--table, --lower and --limit are for word vectors, and %s holds tensors", job->files.at[0]);
    return ok;
}

static bool run(void *context, pl_error *err)
{
    const import_job *job = context;
    pl_checkpoint *checkpoint = check_options(job, err) ? pl_checkpoint_load(job->input, true, err) : NULL;
    pl_bytes report = {0};
    bool ok = checkpoint &&
              pl_import(checkpoint, &(pl_texts){job->files.at, job->files.count}, &job->options, &report, err) &&
              pl_checkpoint_save(checkpoint, job->output, err);
    checkpoint_tell(&report, ok);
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
