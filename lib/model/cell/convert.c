/* Turns a term into what its use needs: a tensor, a size, an index, an entry. */
#include "model/cell/compiler.h"

#include <math.h>

void pl_reject_string(pl_compiler *c)
{
    pl_reject(c, "a string is used where no vocabulary is known; write VOCAB[string], or int(string) for a number");
}

void pl_reject_loop(pl_compiler *c, pl_dim length)
{
    pl_reject(c, "a cell cannot loop over the free size %s: work on the whole tensor, or loop in a def",
              pl_length_phrase(c, length));
}

pl_term pl_as_tensor(pl_compiler *c, pl_term term)
{
    if (term->kind == PL_TERM_TENSOR)
        return term;
    if (pl_is_sequence(term))
        return pl_stack(c, term);
    if (term->kind == PL_TERM_WORD || term->kind == PL_TERM_TEXT)
        pl_reject_string(c);
    if (!pl_is_number(term))
        pl_reject(c, "expected a tensor, not %s", pl_show(c, term));
    struct pl_term *tensor = pl_term_derive(c, term, pl_ir_constant(c->program, term->number, 1), NULL);
    if (term->kind == PL_TERM_VOCAB)
        tensor->vocab = -1;
    return tensor;
}

pl_term pl_as_sequence(pl_compiler *c, pl_term term)
{
    if (pl_is_sequence(term))
        return term;
    if (term->kind != PL_TERM_TENSOR || !pl_rank(term))
        pl_reject(c, "expected a list, a tuple or a tensor with rows, not %s", pl_show(c, term));
    int64_t count = pl_length(term, 0);
    if (pl_dim_is_free(count))
        pl_reject_loop(c, count);
    if (pl_model_size_unknown(c->model, count))
        pl_reject(c, "cannot unroll %s, as a vocabulary's size is not known when a model is traced", pl_show(c, term));
    pl_spend(c, count);
    pl_term *rows = pl_take(&c->arena, pl_term, count);
    for (int64_t i = 0; i < count; i++)
        rows[i] = pl_take_index(c, term, 0, pl_term_number(c, (double)i));
    return pl_term_group(c, PL_TERM_TUPLE, rows, count);
}

void pl_need_if_const(pl_compiler *c, pl_term term)
{
    if (term->late)
        pl_reject(c, "this must be a constant");
}

int64_t pl_as_whole(pl_compiler *c, pl_term term, const char *what)
{
    if (!pl_is_number(term))
        pl_reject(c, "%s must be a constant whole number, not %s", what,
                  term->kind == PL_TERM_TENSOR ? "a computed value" : pl_show(c, term));
    if (term->wholeness == PL_REAL || fabs(term->number) > 0x1p53)
        pl_reject(c, "%s must be a whole number, not %.15g", what, term->number);
    return (int64_t)term->number;
}

int pl_as_axis(pl_compiler *c, pl_term term, int rank)
{
    int64_t axis = pl_as_whole(c, term, "an axis");
    if (axis < -rank || axis >= rank)
        pl_reject(c, "there is no axis %lld among %d", (long long)axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

pl_axes pl_as_axes(pl_compiler *c, pl_term sizes, int *missing)
{
    if (!pl_is_sequence(sizes))
        return pl_as_axes(c, pl_term_group(c, PL_TERM_LIST, &sizes, 1), missing);
    pl_axes axes = {0};
    for (int i = 0; i < sizes->count; i++) {
        pl_term term = sizes->item[i];
        pl_dim size = pl_as_length(c, term, "a size");
        if (size == -1 && missing && *missing < 0)
            *missing = i;
        else if (size < 0)
            pl_reject(c, "a size cannot be %lld", (long long)size);
        pl_axes_insert(c, &axes, i, size < 0 ? 1 : size, term->kind == PL_TERM_VOCAB ? term->vocab : -1);
    }
    pl_axes_size(c, &axes);
    return axes;
}

static pl_term named_entry(pl_compiler *c, pl_str text, int32_t vocab)
{
    const pl_vocab *table = &c->model->vocabs.at[vocab];
    int32_t number = table->entries ? pl_names_find(table->entries, text) : 0;
    if (number < 0 && table->closed)
        pl_reject(c, "the closed vocabulary %s has no \"%.*s\"", table->name, PL_STR_ARG(text));
    struct pl_term *entry = pl_term_number(c, PL_MAX(number, 0));
    entry->wholeness = PL_WHOLE;
    entry->vocab = vocab;
    return entry;
}

pl_term pl_as_entry(pl_compiler *c, pl_term term, int32_t vocab)
{
    const char *name = c->model->vocabs.at[vocab].name;
    if (term->kind == PL_TERM_TEXT)
        return named_entry(c, term->text, vocab);
    if (pl_is_sequence(term) && term->count) {
        pl_term *entries = pl_take(&c->arena, pl_term, term->count);
        for (int i = 0; i < term->count; i++)
            entries[i] = pl_as_entry(c, term->item[i], vocab);
        return pl_stack(c, pl_term_group(c, PL_TERM_LIST, entries, term->count));
    }
    if (term->wholeness == PL_PLAIN)
        pl_reject(c, "expected a string of the vocabulary %s, not a number; write str(n) for its digits", name);
    if (term->wholeness != PL_WHOLE || (term->vocab >= 0 && term->vocab != vocab))
        pl_reject(c, "expected a string or an entry of the vocabulary %s, not %s", name, pl_show(c, term));
    struct pl_term *entry = pl_term_copy(c, term);
    entry->vocab = vocab;
    if (term->kind == PL_TERM_WORD) {
        entry->kind = PL_TERM_TENSOR;
        c->operands[term->operand].type = pl_type_of(c, entry);
    }
    return entry;
}

bool pl_is_true(pl_compiler *c, pl_term constant)
{
    if (constant->kind == PL_TERM_TENSOR || constant->kind == PL_TERM_WORD)
        pl_reject(c, "this condition must be a constant, as a cell's loops are unrolled; other loops belong in a def");
    return constant->number != 0 || constant->count || constant->text.length;
}

/* Shares out what `size` leaves over among the ZEROs of an open vector. */
static pl_term fill_gaps(pl_compiler *c, pl_term vector, int64_t size)
{
    pl_term pieces = vector->pieces;
    int64_t gaps = 0;
    for (int i = 0; i < pieces->count; i++)
        gaps += pieces->item[i]->open;
    int64_t room = size - (pl_size(vector) - gaps);
    if (!gaps || pl_dim_is_free(size) || room < gaps || room % gaps)
        return vector;
    pl_axes gap = {.shape = {1, {room / gaps}}, .vocab = {-1}};
    pl_term *filled = pl_take(&c->arena, pl_term, pieces->count);
    int64_t start = 0;
    for (int i = 0; i < pieces->count; i++) {
        pl_term piece = pl_take_range(c, vector, 0, start, pl_size(pieces->item[i]), 1);
        filled[i] = pieces->item[i]->open ? pl_broadcast(c, piece, &gap) : piece;
        start += pl_size(piece);
    }
    return pl_call_named(c, "concat", filled, pieces->count);
}

pl_term pl_fit(pl_compiler *c, pl_term tensor, const pl_axes *axes)
{
    if (tensor->open && !pl_rank(tensor))
        return pl_broadcast(c, tensor, axes);
    if (tensor->open && axes->shape.rank == 1)
        return fill_gaps(c, tensor, axes->shape.dim[0]);
    if (!tensor->loose || pl_rank(tensor) != axes->shape.rank || pl_shape_equal(&tensor->axes.shape, &axes->shape))
        return tensor;
    for (int i = 0; i < pl_rank(tensor); i++)
        if (pl_length(tensor, i) != axes->shape.dim[i] &&
            (pl_dim_is_free(pl_length(tensor, i)) || !pl_model_size_unknown(c->model, axes->shape.dim[i])))
            return tensor;
    return pl_term_filled(c, 0, axes); /* an unbound model never runs, so only the shape matters */
}

pl_term pl_fit_axis(pl_compiler *c, pl_term tensor, int axis, pl_dim size)
{
    pl_axes axes = tensor->axes;
    axes.shape.rank = PL_MAX(axes.shape.rank, 1);
    axes.shape.dim[axis] = size;
    axes.vocab[axis] = -1;
    return pl_fit(c, tensor, &axes);
}

pl_wholeness pl_wholeness_of(pl_compiler *c, const pl_term *terms, int64_t count)
{
    bool whole = false;
    bool plain = false;
    for (int64_t i = 0; i < count; i++) {
        if (terms[i]->wholeness == PL_REAL)
            return PL_REAL;
        whole |= terms[i]->wholeness == PL_WHOLE;
        plain |= terms[i]->wholeness == PL_PLAIN && !pl_is_number(terms[i]);
    }
    for (int64_t i = 0; whole && i < count; i++)
        pl_need_if_const(c, terms[i]);
    return whole && !plain ? PL_WHOLE : PL_PLAIN;
}

bool pl_all_integral(const pl_term *tensors, int64_t count)
{
    while (count--)
        if (tensors[count]->wholeness == PL_REAL && !tensors[count]->integral)
            return false;
    return true;
}

int32_t pl_type_of(pl_compiler *c, pl_term tensor)
{
    if (tensor->wholeness == PL_WHOLE)
        return pl_registry_type(c->registry, PL_TYPE_INDEX, &tensor->axes.shape, tensor->vocab);
    int rank = pl_rank(tensor);
    return pl_registry_type(c->registry, PL_TYPE_FLOAT, &tensor->axes.shape, rank ? tensor->axes.vocab[rank - 1] : -1);
}
