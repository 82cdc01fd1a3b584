#include "model/exchange/import.h"

#include "base/descriptor.h"
#include "io/read/words.h"
#include "model/exchange/files.h"
#include "model/exchange/safetensors.h"

pl_weights_format pl_weights_format_of(const char *path, const pl_import_options *options)
{
    if (!pl_is_regular_file(path))
        return options->table || options->lower || options->limit ? PL_WEIGHTS_VECTORS : PL_WEIGHTS_HDF5;
    pl_file_start bytes;
    pl_str start = pl_peek_file(path, &bytes);
    if (pl_safetensors_starts(start))
        return PL_WEIGHTS_SAFETENSORS;
    return memmem(start.at, start.length, "\211HDF\r\n", 6) ? PL_WEIGHTS_HDF5 : PL_WEIGHTS_VECTORS;
}

static bool refuse_other_formats(const char *path, pl_error *err)
{
    static const struct {
        pl_str start;
        const char *what, *cure;
    } formats[] = {
        {PL_LITERAL("PK\3\4"), "a zip archive, as torch.save and numpy.savez write", "unpack it, or save safetensors"},
        {PL_LITERAL("\x80"), "a Python pickle", "save safetensors, or use gensim's save_word2vec_format"},
        {PL_LITERAL("\x93NUMPY"), "one NumPy array", "save it as safetensors or HDF5"},
        {PL_LITERAL("\xba\x16\x4f\x2f"), "a whole fastText model", "use its .vec file"},
        {PL_LITERAL("version https://git-lfs"), "a pointer of Git LFS", "fetch the weights with `git lfs pull`"},
    };
    pl_file_start bytes;
    pl_str start = pl_peek_file(path, &bytes);
    for (size_t i = 0; i < PL_COUNT(formats); i++)
        if (pl_starts_with(start, formats[i].start))
            return pl_fail(err, "%s is %s, but HDF5, safetensors and word vectors are read: %s", path, formats[i].what,
                           formats[i].cure);
    return true;
}

static bool import_files(const pl_importer *importer, const pl_paths *files, pl_error *err)
{
    for (size_t first = 0; first < files->count;) {
        const char *const *path = &files->at[first];
        size_t tensors = 0;
        while (first + tensors < files->count &&
               pl_weights_format_of(path[tensors], importer->options) != PL_WEIGHTS_VECTORS)
            tensors++;
        if (tensors ? !pl_import_tensors(importer, &(pl_texts){path, tensors}, err)
                    : !refuse_other_formats(*path, err) || !pl_import_vectors(importer, *path, err))
            return false;
        first += PL_MAX(tensors, 1);
    }
    return true;
}

bool pl_import(pl_checkpoint *checkpoint, const pl_texts *paths, const pl_import_options *options, pl_bytes *report,
               pl_error *err)
{
    pl_importer importer = {checkpoint, options, report, pl_new(bool, checkpoint->model->params.count)};
    pl_arena arena = {0};
    pl_paths files = {0};
    bool ok = true;
    bool tensors = false;
    pl_each(path, paths)
        ok = ok && pl_safetensors_list(*path, &arena, &files, err);
    pl_each(path, &files)
        tensors |= pl_weights_format_of(*path, options) != PL_WEIGHTS_VECTORS;
    ok = ok && import_files(&importer, &files, err);
    pl_optimizer_forget(checkpoint);
    if (ok && tensors)
        pl_report_params(report, "not imported, and so unchanged", checkpoint->model, importer.taken, false);
    free(importer.taken);
    pl_release(&files);
    pl_arena_free(&arena);
    return ok;
}

void pl_report_params(pl_bytes *report, const char *title, const pl_model *model, const bool *marks, bool mark)
{
    size_t before = report->count;
    for (size_t i = 0; i < model->params.count; i++) {
        if (marks[i] != mark)
            continue;
        if (report->count == before)
            pl_printf(report, "%s:", title);
        pl_printf(report, " %s", model->params.at[i].name);
    }
    if (report->count > before)
        pl_printf(report, "\n");
}
