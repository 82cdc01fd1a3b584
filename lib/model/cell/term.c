/* Making terms, and saying what is wrong with them. */
#include "model/cell/compiler.h"
#include "model/cell/registry.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

enum { MAX_STEPS = 500000, MAX_DEPTH = 400, MAX_PHRASE = 512 };

static void add_callers(pl_compiler *c)
{
    for (const pl_frame *frame = c->frame; frame; frame = frame->caller) {
        pl_span at = frame->called_at;
        if (at.line)
            pl_error_set(c->err, "%s\nin %s, called from %s:%d:%d", c->err->text, frame->cell->name,
                         c->model->source.files.at[at.file].name, at.line, at.column);
    }
}

void pl_reject(pl_compiler *c, const char *format, ...)
{
    char message[sizeof c->err->text];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    pl_error_set(c->err, "%s", message);
    pl_source_locate(&c->model->source, c->program->at, c->err);
    add_callers(c);
    longjmp(c->stop, PL_FAILED);
}

const char *pl_phrase(pl_compiler *c, const char *format, ...)
{
    char phrase[MAX_PHRASE];
    va_list args;
    va_start(args, format);
    vsnprintf(phrase, sizeof phrase, format, args);
    va_end(args);
    return pl_str_copy(&c->arena, pl_str_of(phrase)).at;
}

const char *pl_lasting(pl_compiler *c, const char *phrase)
{
    pl_names *texts = &c->registry->state->texts;
    int32_t number = pl_names_add(texts, pl_str_of(phrase));
    return texts->names.at[number].at;
}

const char *pl_shape_phrase(pl_compiler *c, const pl_shape *shape)
{
    c->text.count = 0;
    pl_model_put_named_shape(&c->text, c->model, shape, c->size_names);
    return pl_str_copy(&c->arena, (pl_str){c->text.at, c->text.count}).at;
}

const char *pl_show(pl_compiler *c, pl_term term)
{
    switch (term->kind) {
    case PL_TERM_NUMBER:
        return pl_phrase(c, "the number %.15g", term->number);
    case PL_TERM_VOCAB:
        return pl_phrase(c, "the vocabulary %s", c->model->vocabs.at[term->vocab].name);
    case PL_TERM_TEXT:
    case PL_TERM_WORD:
        return pl_rank(term) ? "a list of strings" : "a string";
    case PL_TERM_LIST:
    case PL_TERM_TUPLE:
        return pl_phrase(c, "a %s of %d", term->kind == PL_TERM_LIST ? "list" : "tuple", term->count);
    case PL_TERM_TENSOR:
        if (pl_rank(term))
            return pl_shape_phrase(c, &term->axes.shape);
        if (term->as_size)
            return pl_phrase(c, "the size %s", pl_length_phrase(c, term->as_size));
        if (term->vocab >= 0)
            return pl_phrase(c, "an entry of %s", c->model->vocabs.at[term->vocab].name);
        return term->wholeness == PL_WHOLE ? "an int" : term->wholeness == PL_PLAIN ? "a number" : "a scalar";
    case PL_TERM_SLICE:
        return "a slice";
    case PL_TERM_KEYWORD:
        return "a named argument";
    default:
        return "null";
    }
}

void pl_spend(pl_compiler *c, int64_t steps)
{
    if (steps > MAX_STEPS - c->steps)
        pl_reject(c, "too much code: with its loops unrolled and its calls inlined, a cell may take %d steps",
                  MAX_STEPS);
    c->steps += steps;
}

void pl_descend(pl_compiler *c)
{
    if (++c->depth > MAX_DEPTH)
        pl_reject(c, "calls, branches and expressions nest more than %d deep here", MAX_DEPTH);
}

struct pl_term *pl_term_copy(pl_compiler *c, pl_term term)
{
    return memcpy(pl_take(&c->arena, struct pl_term, 1), term, sizeof *term);
}

struct pl_term *pl_term_new(pl_compiler *c, pl_term_kind kind)
{
    return pl_term_copy(
        c, &(struct pl_term){.kind = kind, .ref = PL_NO_REF, .vocab = -1, .operand = -1, .unchecked = PL_NO_REF});
}

struct pl_term *pl_term_number(pl_compiler *c, double number)
{
    struct pl_term *term = pl_term_new(c, PL_TERM_NUMBER);
    term->number = number;
    term->wholeness = isfinite(number) && number == floor(number) ? PL_PLAIN : PL_REAL;
    return term;
}

struct pl_term *pl_term_text(pl_compiler *c, pl_str text)
{
    struct pl_term *term = pl_term_new(c, PL_TERM_TEXT);
    term->text = text;
    return term;
}

struct pl_term *pl_term_group(pl_compiler *c, pl_term_kind kind, const pl_term *items, int64_t count)
{
    struct pl_term *term = pl_term_new(c, kind);
    term->item = items;
    term->count = (int32_t)count;
    return term;
}

struct pl_term *pl_term_tensor(pl_compiler *c, pl_ref ref, const pl_axes *axes)
{
    struct pl_term *term = pl_term_new(c, PL_TERM_TENSOR);
    term->ref = ref;
    if (axes)
        term->axes = *axes;
    return term;
}

struct pl_term *pl_term_derive(pl_compiler *c, pl_term source, pl_ref ref, const pl_axes *axes)
{
    struct pl_term *term = pl_term_tensor(c, ref, axes);
    term->wholeness = source->wholeness;
    term->vocab = source->vocab;
    term->loose = source->loose;
    term->from_start = source->from_start;
    term->integral = source->integral;
    term->is_place = source->is_place;
    return term;
}

pl_term pl_term_filled(pl_compiler *c, double number, const pl_axes *axes)
{
    return pl_term_tensor(c, PL_BUILD(c, axes, pl_tensor_full(c->program, number, axes->shape)), axes);
}

pl_term pl_term_vocab(pl_compiler *c, int32_t vocab)
{
    struct pl_term *term = pl_term_number(c, (double)c->model->vocabs.at[vocab].size);
    term->kind = PL_TERM_VOCAB;
    term->vocab = vocab;
    return term;
}

pl_term pl_term_param(pl_compiler *c, int32_t param)
{
    const pl_param *declared = &c->model->params.at[param];
    for (const pl_frame *frame = c->frame; frame; frame = frame->caller)
        if (frame->cell->grad_body)
            pl_reject(c, "%s has a grad clause, so it must take the weight %s as an argument", frame->cell->name,
                      declared->name);
    pl_axes axes = {.shape = declared->shape};
    memcpy(axes.vocab, declared->axis_vocab, sizeof axes.vocab);
    return pl_term_tensor(c, pl_ir_param(c->program, param, pl_axes_size(c, &axes)), &axes);
}

pl_term pl_term_length(pl_compiler *c, pl_term tensor, int axis)
{
    int32_t vocab = tensor->axes.vocab[axis];
    return vocab >= 0 ? pl_term_vocab(c, vocab) : pl_term_size(c, pl_length(tensor, axis));
}

void pl_axes_insert(pl_compiler *c, pl_axes *axes, int axis, pl_dim size, int32_t vocab)
{
    if (axes->shape.rank == PL_MAX_RANK)
        pl_reject(c, "a tensor has at most %d axes", PL_MAX_RANK);
    for (int64_t i = axes->shape.rank++; i > axis; i--) {
        axes->shape.dim[i] = axes->shape.dim[i - 1];
        axes->vocab[i] = axes->vocab[i - 1];
    }
    axes->shape.dim[axis] = size;
    axes->vocab[axis] = vocab;
}

pl_axes pl_axes_without(const pl_axes *axes, int axis)
{
    pl_axes rest = {0};
    for (int i = 0; i < axes->shape.rank; i++) {
        if (i == axis)
            continue;
        rest.vocab[rest.shape.rank] = axes->vocab[i];
        rest.shape.dim[rest.shape.rank++] = axes->shape.dim[i];
    }
    return rest;
}

static int64_t size_of(const pl_shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++)
        if (!shape->dim[axis])
            return 0;
    return pl_shape_row_axes(shape) ? -1 : pl_shape_size(shape);
}

int64_t pl_size(pl_term term)
{
    return size_of(&term->axes.shape);
}

int64_t pl_axes_size(pl_compiler *c, const pl_axes *axes)
{
    int64_t fixed = 1;
    for (int i = 0; i < axes->shape.rank; i++) {
        int64_t length = pl_dim_is_free(axes->shape.dim[i]) ? 1 : axes->shape.dim[i];
        if (__builtin_mul_overflow(fixed, length, &fixed) || fixed > pl_most_numbers(c->model))
            pl_reject(c, "a tensor of shape %s is too large: it may hold 2^28 numbers, or as many as the weights",
                      pl_shape_phrase(c, &axes->shape));
    }
    return size_of(&axes->shape);
}
