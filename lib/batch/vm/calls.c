/* Calls of operators and functions on tensors: which of their arguments are operands, and which are compiled in. */
#include "batch/vm/draft.h"

#include <math.h>

/* Indexing a weight with this few rows, or with matrices for rows, picks a layer: calls batch by the index. */
enum { MOST_LAYERS = 16 };
enum { MOST_ZEROS = 1 << 24 }; /* in a literal */

bool pl_draft_word(pl_walker *w, pl_value value, int32_t vocab)
{
    if (value.kind == PL_NUMBER && value.origin == PL_WAS_INDEX && !pl_walk_entry_text(w, vocab, value.number, &value))
        return false;
    return pl_draft_value(w, value);
}

static bool add_keyword(pl_walker *w, pl_str name, pl_value value)
{
    size_t first = w->parts.count;
    bool may_be_input = pl_origin_of(value) || pl_is_sequence(value); /* compiled in, it would get no gradient */
    bool operand =
        pl_is_tensor(value) || (may_be_input && pl_builtin_takes_operand(w->tracer->registry, w->at->builtin, name));
    return pl_draft_static(w, pl_string(name)) && (operand ? pl_draft_value(w, value) : pl_draft_static(w, value)) &&
           pl_draft_group(w, PL_FORM_KEYWORD, 0, first);
}

/* Elsewhere a single number is broadcast, or is what is wanted. */
static bool wants_vector(const pl_instruction *at, int position)
{
    if (at->action != PL_DO_FUNCTION)
        return at->action == PL_DO_MATMUL;
    pl_str name = at->node->text;
    return at->native == pl_walk_joined || pl_str_is(name, "dot") || (!position && !pl_str_is(name, "one_hot"));
}

static bool add_argument(pl_walker *w, pl_value value, int position)
{
    const pl_instruction *at = w->at;
    if (position >= at->positional)
        return add_keyword(w, at->node->child[position]->text, value);
    /* A number that is written in the model is the same in every call, so compiling it in splits no batch. */
    bool written = value.kind == PL_NUMBER && at->inputs[position] < 0;
    if (written || pl_builtin_is_static(w->tracer->registry, at->builtin, position))
        return pl_draft_static(w, value);
    if (pl_is_blank(value) && (value.number != 0 || at->action == PL_DO_FUNCTION) && !wants_vector(at, position))
        value.origin &= ~PL_BLANK;
    return pl_draft_value(w, value);
}

static bool end_builtin(pl_walker *w, pl_draft draft, const pl_value *args, int count, pl_value *out)
{
    if (!pl_draft_group(w, PL_FORM_BUILTIN, w->at->builtin, draft.parts))
        return false;
    pl_draft_used(w, args, count);
    return pl_draft_end(w, draft, w->at->keep, out);
}

bool pl_walk_apply(pl_walker *w, pl_value *args, int count, pl_value *out)
{
    if (w->at->builtin < 0)
        return pl_walk_fail(w, "%s needs a list, not %s", w->at->node->text.at, pl_kind_name(args[0]));
    pl_draft draft = pl_draft_begin(w);
    for (int i = 0; i < count; i++)
        if (!add_argument(w, args[i], i))
            return false;
    return end_builtin(w, draft, args, count, out);
}

bool pl_walk_apply_to_operands(pl_walker *w, pl_value *args, int count, pl_value *out)
{
    pl_draft draft = pl_draft_begin(w);
    for (int i = 0; i < count; i++)
        if (!pl_draft_value(w, args[i]))
            return false;
    return end_builtin(w, draft, args, count, out);
}

bool pl_walk_builtin(pl_walker *w, pl_value *args, int count, pl_value *out)
{
    bool clips = count == 3 && pl_str_is(w->at->node->text, "clip");
    bool plain = (w->at->what >= 0 || clips) && w->at->positional == count;
    for (int i = 0; plain && i < count; i++)
        plain = pl_is_numeric(args[i]) && !pl_is_tensor(args[i]);
    if (!plain)
        return pl_walk_apply(w, args, count, out);
    double x[3] = {0};
    for (int i = 0; i < count; i++)
        if (!pl_walk_number(w, args[i], "an argument", &x[i]))
            return false;
    *out = pl_number(clips ? fmin(fmax(x[0], x[1]), x[2]) : pl_fn_value((pl_fn)w->at->what, x[0], x[1], x[2]));
    if (clips)
        out->origin = pl_origin_of(args[fmax(x[0], x[1]) > x[2] ? 2 : x[0] < x[1]]);
    else
        out->origin = pl_walk_derive_function(w, (pl_fn)w->at->what, args, x, out->number);
    *out = pl_derived(*out, args, (size_t)count);
    return true;
}

/* For concat and stack, a list that stands alone holds the pieces. */
bool pl_walk_joined(pl_walker *w, pl_value *args, int count, pl_value *out)
{
    pl_shape shape;
    bool listed = w->at->positional && pl_is_sequence(args[0]);
    bool with_axis = listed && w->at->positional == 2 && args[1].kind == PL_NUMBER && !pl_walk_is_data(args[0], &shape);
    if (!listed || (w->at->positional != 1 && !with_axis))
        return pl_walk_apply(w, args, count, out);
    if (pl_walk_is_padding(args[0])) {
        *out = pl_blank();
        return true;
    }
    pl_draft draft = pl_draft_begin(w);
    bool ok = pl_draft_items(w, args[0]);
    for (int i = 1; ok && i < count; i++)
        ok = add_argument(w, args[i], i);
    return ok && end_builtin(w, draft, args, count, out);
}

static bool is_plain_shape(const pl_value *sizes, size_t count, pl_shape *shape)
{
    double total = 1;
    *shape = (pl_shape){.rank = (int64_t)count};
    for (size_t i = 0; i < count; i++) {
        if (i == PL_MAX_RANK || sizes[i].kind != PL_NUMBER)
            return false;
        double size = sizes[i].number;
        total *= size;
        if (!(size >= 1 && total <= MOST_ZEROS && size == floor(size)))
            return false;
        shape->dim[i] = (int64_t)size;
    }
    return true;
}

/* Sizes that are not known yet, or are wrong, are left to the compiler of cells. */
bool pl_walk_zeros(pl_walker *w, pl_value *args, int count, pl_value *out)
{
    pl_shape shape;
    bool listed = count == 1 && pl_is_sequence(args[0]);
    if (w->at->positional != count ||
        !is_plain_shape(listed ? args[0].items : args, listed ? args[0].length : (size_t)count, &shape))
        return pl_walk_apply(w, args, count, out);
    *out = pl_walk_zero(w, pl_registry_type(w->tracer->registry, PL_TYPE_FLOAT, &shape, -1));
    return true;
}

static int32_t vocab_of_axis(const pl_walker *w, pl_value tensor, int axis)
{
    const pl_recipe *recipe = tensor.kind == PL_WEIGHT ? w->tracer->registry->recipes.at[tensor.length] : NULL;
    return recipe && recipe->form == PL_FORM_PARAM ? w->tracer->model->params.at[recipe->what].axis_vocab[axis] : -1;
}

static bool add_index(pl_walker *w, pl_value tensor, int axis, pl_value index, bool written)
{
    if (index.kind == PL_NULL)
        return pl_draft_static(w, index);
    if (!pl_is_number(index))
        return pl_draft_value(w, index);
    if (pl_is_blank(index))
        index.origin = 0;
    const pl_shape *shape = pl_is_tensor(tensor) ? &pl_walk_type(w, tensor)->shape : NULL;
    if (!shape || axis >= shape->rank)
        return pl_draft_static(w, index);
    int32_t vocab = vocab_of_axis(w, tensor, axis);
    if (vocab >= 0)
        return pl_draft_word(w, index, vocab);
    int64_t length = shape->dim[axis];
    if (tensor.kind == PL_WEIGHT ? length <= MOST_LAYERS || shape->rank > 2 : written)
        return pl_draft_static(w, index);
    if (index.number < 0 && pl_model_size_unknown(w->tracer->model, length))
        return pl_walk_stop(w, PL_WALK_UNKNOWN);
    if (index.number < 0 && index.number >= (double)-length)
        index = pl_number(index.number + (double)length);
    return pl_draft_value(w, index);
}

/* The indices are the last of the instruction's inputs. */
bool pl_walk_subscript(pl_walker *w, pl_value *args, int count, pl_value *out)
{
    const int32_t *inputs = w->at->inputs + (w->at->count - count);
    pl_draft draft = pl_draft_begin(w);
    bool ok = pl_draft_value(w, args[0]);
    for (int i = 1, axis = 0; ok && i < count; axis += args[i++].kind != PL_NULL)
        ok = add_index(w, args[0], axis, args[i], inputs[i] < 0);
    return ok && end_builtin(w, draft, args, count, out);
}

bool pl_walk_row(pl_walker *w, pl_value tensor, int64_t row, pl_value *out)
{
    pl_value index = {.kind = PL_NUMBER, .origin = PL_WAS_INDEX, .number = (double)row};
    pl_draft draft = pl_draft_begin(w);
    return pl_draft_value(w, tensor) && add_index(w, tensor, 0, index, false) &&
           pl_draft_group(w, PL_FORM_BUILTIN, w->tracer->index_builtin, draft.parts) &&
           pl_draft_end(w, draft, true, out);
}

bool pl_walk_close(pl_walker *w, pl_value open, int32_t type, pl_value *tensor)
{
    if (!w->tracer->registry->types.at[type]->shape.rank)
        return pl_walk_force(w, open, tensor);
    if (pl_is_blank_zero(open)) {
        *tensor = pl_walk_zero(w, type);
        return true;
    }
    pl_draft draft = pl_draft_begin(w);
    int32_t slot;
    if (!pl_draft_value(w, open) || !pl_draft_value(w, pl_walk_zero(w, type)) ||
        !pl_draft_group(w, PL_FORM_BUILTIN, w->tracer->add_builtin, draft.parts) || !pl_draft_call(w, draft, &slot))
        return false;
    *tensor = pl_walk_tensor(w, slot);
    return true;
}
