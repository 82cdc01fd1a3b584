#include "base/descriptor.h"
#include "checkpoint/commands.h"
#include "model/exchange/files.h"
#include "model/exchange/import.h"
#include "model/exchange/safetensors.h"
#include "model/exchange/vectors.h"
#include "model/pretrained/pretrained.h"

#include <fnmatch.h>
#include <unistd.h>

typedef struct {
    const char *input, *output, *format, *table;
} export_job;

static bool write_vectors(const export_job *job, const pl_checkpoint *checkpoint, pl_output_file *output, pl_error *err)
{
    const pl_param *table = pl_word_table(checkpoint->model, job->table, 0, err);
    if (!table)
        return false;
    const pl_names *words = &checkpoint->vocabs[table->axis_vocab[0]];
    size_t unfit = 0;
    pl_each(word, &words->names)
        unfit += !pl_vector_word_fits(*word);
    if (unfit)
        cli_note("left out %zu words that would not read back from a line of text, such as blank ones", unfit);
    return pl_vectors_write(output, words, pl_weights_of(checkpoint, table), table->shape.dim[1],
                            !strcmp(job->format, "word2vec"), err);
}

static bool write_tensors(const pl_checkpoint *checkpoint, pl_output_file *output, pl_error *err)
{
    PL_VEC(pl_named_tensor) tensors = {0};
    pl_each(param, &checkpoint->model->params)
        pl_push(&tensors, (pl_named_tensor){param->name, param->shape, pl_weights_of(checkpoint, param)});
    bool ok = pl_safetensors_write(output, tensors.at, tensors.count, checkpoint->model, err);
    pl_release(&tensors);
    return ok;
}

static bool write_file(const export_job *job, const pl_checkpoint *checkpoint, pl_error *err)
{
    bool binary = !job->format || !strcmp(job->format, "safetensors");
    pl_output_file *output = pl_output_open(job->output, binary, err);
    bool ok = output &&
              (binary ? write_tensors(checkpoint, output, err) : write_vectors(job, checkpoint, output, err)) &&
              pl_output_finish(output, err);
    pl_output_free(output);
    return ok;
}

static bool wants_folder(const export_job *job, const pl_checkpoint *checkpoint)
{
    if (job->format || !job->output || !strcmp(job->output, "-"))
        return job->format && !strcmp(job->format, "folder");
    const char *slash = strrchr(job->output, '/');
    bool bare = !strchr(slash ? slash : job->output, '.') && access(job->output, F_OK);
    return pl_is_folder(job->output) || (bare && checkpoint->folder.count);
}

static bool run(void *context, pl_error *err)
{
    const export_job *job = context;
    pl_bytes report = {0};
    pl_checkpoint *checkpoint = pl_checkpoint_load(job->input, false, err);
    bool ok = checkpoint && (wants_folder(job, checkpoint) ? pl_pretrained_export(checkpoint, job->output, &report, err)
                                                           : write_file(job, checkpoint, err));
    checkpoint_tell(&report, ok);
    pl_checkpoint_free(checkpoint);
    return ok;
}

int checkpoint_export(int argc, char **argv)
{
    export_job job = {0};
    const cli_option options[] = {
        CHECKPOINT_OPTION(&job.input, "the same as the operand"),
        CLI_OUTPUT(&job.output),
        {"format", 'f', CLI_TEXT, &job.format, "FORMAT",
         "safetensors, folder, word2vec (text with a header) or glove (without)"},
        {"table", 0, CLI_TEXT, &job.table, "PARAM", "write PARAM as word vectors"},
        {0},
    };
    const cli_tool tool = {
        "checkpoint export", "[OPTION]... [CKPT]",
        "Writes all the weights as safetensors, a published encoder as a folder, or a table as word vectors.\n"
        "With --table, or an output that ends in .txt or .vec, the default format is word2vec.",
        "  checkpoint export model.h5 -o model.safetensors\n"
        "  checkpoint export -f folder tuned.h5 -o tuned\n"
        "  checkpoint export --table embed model.h5 -o words.vec",
        options};
    cli_list operands = cli_parse(&tool, argc, argv);
    job.input = checkpoint_operand(job.input, &operands);
    bool text = job.table || (job.output && !fnmatch("*.@(txt|vec)", job.output, FNM_EXTMATCH));
    if (text && !job.format)
        job.format = "word2vec";
    if (job.format && fnmatch("@(safetensors|folder|word2vec|glove)", job.format, FNM_EXTMATCH))
        cli_usage_error("--format is safetensors, folder, word2vec or glove, not '%s'", job.format);
    if (job.table && fnmatch("@(word2vec|glove)", job.format, FNM_EXTMATCH))
        cli_usage_error("--table is for word vectors; %s holds every parameter", job.format);
    if (job.format && !strcmp(job.format, "folder") && (!job.output || !strcmp(job.output, "-")))
        cli_usage_error("name the folder with -o");
    return cli_run(run, &job);
}
