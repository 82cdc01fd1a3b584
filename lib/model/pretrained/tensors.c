/* Matches a folder's tensors with a model's parameters, and reads them straight into place. */
#include "model/weights/tensors.h"
#include "model/exchange/mapping.h"
#include "model/exchange/safetensors.h"
#include "model/pretrained/folder.h"

#include <fnmatch.h>
#include <inttypes.h>

enum { TENSORS_NAMED = 6 };

static const pl_param *param_of(const pl_model *model, const pl_tensor_rule *rule)
{
    int32_t number = pl_model_index(model, PL_IS_PARAM, pl_str_of(rule->param));
    return number < 0 ? NULL : &model->params.at[number];
}

/* The name with `text` for its '#', if it has one. */
static const char *fill_in(pl_arena *arena, const char *name, const char *text)
{
    const char *mark = strchr(name, '#');
    if (!mark)
        return name;
    pl_bytes filled = {0};
    pl_printf(&filled, "%.*s%s%s", (int)(mark - name), name, text, mark + 1);
    name = pl_str_copy(arena, (pl_str){filled.at, filled.count}).at;
    pl_release(&filled);
    return name;
}

static bool list_param(const pl_tensor_rule *rule, const pl_param *param, pl_arena *arena, pl_tensor_parts *parts,
                       pl_error *err)
{
    bool stacked = strchr(rule->names[0].text, '#');
    pl_shape shape = stacked ? pl_row_shape(&param->shape) : param->shape;
    if (rule->count > 1 && (!shape.rank || shape.dim[0] % rule->count))
        return pl_fail(err, "%s%s cannot be made of %" PRIu32 " equal tensors", param->name,
                       pl_show_shape(&param->shape).text, rule->count);
    shape.dim[0] /= rule->count;
    pl_bytes layer = {0};
    for (int64_t i = 0; i < (stacked ? pl_row_count(&param->shape) : 1) * rule->count; i++) {
        layer.count = 0;
        pl_printf(&layer, "%" PRId64, i / rule->count);
        const char *name = fill_in(arena, rule->names[i % rule->count].text, layer.at);
        pl_push(parts, (pl_tensor_part){name, param, i * pl_shape_size(&shape), shape});
    }
    pl_release(&layer);
    return true;
}

bool pl_folder_list_parts(const pl_pretrained *folder, const pl_model *model, pl_arena *arena, pl_tensor_parts *parts,
                          pl_error *err)
{
    pl_each(rule, &folder->tensors)
        if (param_of(model, rule) && !list_param(rule, param_of(model, rule), arena, parts, err))
            return false;
    return true;
}

int32_t pl_folder_label_vocab(const pl_pretrained *folder, const pl_model *model)
{
    pl_each(rule, &folder->tensors) {
        const pl_param *param = param_of(model, rule);
        if (param && param->axis_vocab[0] >= 0 && !model->vocabs.at[param->axis_vocab[0]].pretrained)
            return param->axis_vocab[0];
    }
    return -1;
}

typedef struct {
    const pl_safetensors *file;
    uint32_t number;
    const char *name; /* with its present last part */
    bool used;
} stored_tensor;

typedef struct {
    const pl_pretrained *folder;
    pl_arena arena;
    PL_VEC(pl_safetensors) files;
    PL_VEC(stored_tensor) tensors;
    pl_tensor_parts parts;
    pl_error *err;
} loader;

static const char *present_name(loader *l, const char *name)
{
    const char *dot = strrchr(name, '.');
    const pl_value *alias = dot ? pl_json_member(l->folder->aliases, dot + 1, PL_STRING) : NULL;
    if (!alias)
        return name;
    char *renamed = pl_take(&l->arena, char, (size_t)(dot + 1 - name) + alias->length + 1);
    memcpy(mempcpy(renamed, name, (size_t)(dot + 1 - name)), alias->text, alias->length + 1);
    return renamed;
}

static bool open_files(loader *l)
{
    pl_paths paths = {0};
    bool ok = pl_safetensors_list(l->folder->path, &l->arena, &paths, l->err);
    pl_each(path, &paths)
        ok = ok && pl_safetensors_open(pl_extend(&l->files, 1), *path, l->err);
    pl_release(&paths);
    pl_each(file, &l->files)
        for (uint32_t i = 0; ok && i < file->header.length; i++)
            if (!pl_str_is(file->header.record->keys[i], PL_SAFETENSORS_METADATA))
                pl_push(&l->tensors, (stored_tensor){file, i, present_name(l, file->header.record->keys[i].at), false});
    return ok;
}

/* An encoder that was saved without a head lacks the first part of each name, such as "bert.". */
static const char *without_first_part(const char *name)
{
    const char *dot = strchr(name, '.');
    return dot && strchr(dot + 1, '.') ? dot + 1 : name;
}

static stored_tensor *find(const loader *l, const char *name)
{
    pl_each(tensor, &l->tensors)
        if (pl_match_name(tensor->name, pl_str_of(name)) >= PL_NAME_WRAPPED ||
            pl_match_name(tensor->name, pl_str_of(without_first_part(name))) >= PL_NAME_WRAPPED)
            return tensor;
    return NULL;
}

static bool is_optional(const pl_pretrained *folder, const char *name)
{
    pl_each(pattern, &folder->optional)
        if (!fnmatch(*pattern, name, FNM_EXTMATCH))
            return true;
    return false;
}

static bool load_part(loader *l, const pl_tensor_part *part, float *weights, bool *taken)
{
    stored_tensor *tensor = find(l, part->name);
    if (!tensor)
        return is_optional(l->folder, part->name) ||
               pl_fail(l->err, "%s has no tensor %s, which %s needs", l->folder->path, part->name, part->param->name);
    pl_shape shape;
    if (!pl_safetensors_shape(tensor->file, tensor->number, &shape, l->err))
        return false;
    if (!pl_shape_equal(&shape, &part->shape))
        return pl_fail(l->err, "%s: %s has the shape %s, but %s needs %s", tensor->file->path, tensor->name,
                       pl_show_shape(&shape).text, part->param->name, pl_show_shape(&part->shape).text);
    *taken = tensor->used = true;
    return pl_safetensors_load(tensor->file, tensor->number, weights + part->offset, l->err);
}

/* Whether a rule names it, for a parameter or a layer that the model does not have. */
static bool is_known(loader *l, const char *name)
{
    pl_each(rule, &l->folder->tensors) {
        for (uint32_t i = 0; i < rule->count; i++) {
            const char *pattern = fill_in(&l->arena, rule->names[i].text, "+([0-9])");
            if (!fnmatch(pattern, name, FNM_EXTMATCH) || !fnmatch(without_first_part(pattern), name, FNM_EXTMATCH))
                return true;
        }
    }
    return false;
}

static void list_unused(loader *l, bool known, pl_bytes *list)
{
    int count = 0;
    pl_each(tensor, &l->tensors)
        if (!tensor->used && !is_optional(l->folder, tensor->name) && is_known(l, tensor->name) == known &&
            count++ < TENSORS_NAMED)
            pl_printf(list, "%s%s", list->count ? ", " : "", tensor->name);
    if (count > TENSORS_NAMED)
        pl_printf(list, " and %d more", count - TENSORS_NAMED);
}

static bool check_unused(loader *l, pl_bytes *report)
{
    pl_bytes known = {0};
    pl_bytes unknown = {0};
    list_unused(l, true, &known);
    list_unused(l, false, &unknown);
    if (known.count)
        pl_printf(report, "left out, as the model does not use them: %s\n", known.at);
    bool ok =
        !unknown.count || pl_fail(l->err, "%s has tensors that are not supported: %s", l->folder->path, unknown.at);
    pl_release(&known);
    pl_release(&unknown);
    return ok;
}

bool pl_folder_load_tensors(const pl_pretrained *folder, pl_checkpoint *checkpoint, int32_t skipped, bool *taken,
                            pl_bytes *report, pl_error *err)
{
    const pl_model *model = checkpoint->model;
    loader l = {.folder = folder, .err = err};
    bool ok = open_files(&l) && pl_folder_list_parts(folder, model, &l.arena, &l.parts, err);
    pl_each(part, &l.parts)
        if (ok && (skipped < 0 || part->param->axis_vocab[0] != skipped))
            ok = load_part(&l, part, pl_weights_of(checkpoint, part->param), &taken[part->param - model->params.at]);
    ok = ok && check_unused(&l, report);
    pl_each(file, &l.files)
        pl_safetensors_close(file);
    pl_release(&l.files);
    pl_release(&l.tensors);
    pl_release(&l.parts);
    pl_arena_free(&l.arena);
    return ok;
}
