#include "model/exchange/compare.h"

#include "model/weights/tensors.h"

#include <inttypes.h>
#include <math.h>

int64_t pl_first_difference(const pl_names *a, const pl_names *b)
{
    size_t shorter = PL_MIN(a->names.count, b->names.count);
    for (size_t i = 0; i < shorter; i++)
        if (!pl_str_equal(a->names.at[i], b->names.at[i]))
            return (int64_t)i;
    return a->names.count == b->names.count ? -1 : (int64_t)shorter;
}

typedef struct {
    pl_bytes *out;
    const pl_checkpoint *a, *b;
    double tolerance;
    bool state;
    int differences;
} comparison;

#define DIFFER(c, ...) (pl_printf((c)->out, __VA_ARGS__), (void)(c)->differences++)

static void list_missing(comparison *c, const pl_checkpoint *holder, const pl_checkpoint *other, const char *which)
{
    pl_each(vocab, &holder->model->vocabs)
        if (pl_model_index(other->model, PL_IS_VOCAB, pl_str_of(vocab->name)) < 0)
            DIFFER(c, "vocab %s: only in the %s\n", vocab->name, which);
    pl_each(param, &holder->model->params)
        if (pl_model_index(other->model, PL_IS_PARAM, pl_str_of(param->name)) < 0)
            DIFFER(c, "%s: only in the %s\n", param->name, which);
}

static void compare_vocab(comparison *c, const pl_vocab *vocab)
{
    int32_t other = pl_model_index(c->b->model, PL_IS_VOCAB, pl_str_of(vocab->name));
    int64_t row = other < 0 ? -1 : pl_first_difference(vocab->entries, &c->b->vocabs[other]);
    if (row >= 0)
        DIFFER(c, "vocab %s: %" PRId64 " and %zu entries, which differ from row %" PRId64 "\n", vocab->name,
               vocab->size, c->b->vocabs[other].names.count, row);
}

/* A buffer that is empty stands for zeros. */
static void compare_values(comparison *c, const char *label, const pl_param *a, const pl_floats *a_values,
                           const pl_param *b, const pl_floats *b_values)
{
    int64_t size = pl_shape_size(&a->shape);
    int64_t unequal = 0;
    double largest = 0;
    double squares = 0;
    for (int64_t i = 0; i < size; i++) {
        double gap =
            (a_values->at ? a_values->at[a->offset + i] : 0.0) - (b_values->at ? b_values->at[b->offset + i] : 0.0);
        gap = isnan(gap) ? INFINITY : fabs(gap);
        unequal += gap != 0;
        largest = PL_MAX(largest, gap);
        squares += gap * gap;
    }
    pl_printf(c->out, "%s%s: ", label, a->name);
    if (unequal)
        pl_printf(c->out, "%" PRId64 " of %" PRId64 " differ, by at most %.6g, rms %.6g\n", unequal, size, largest,
                  sqrt(squares / (double)size));
    else
        pl_printf(c->out, "equal\n");
    c->differences += largest > c->tolerance;
}

static void compare_param(comparison *c, const pl_param *a)
{
    static const char *const labels[PL_MAX_MOMENTS] = {"moment1 of ", "moment2 of "};
    int32_t other = pl_model_index(c->b->model, PL_IS_PARAM, pl_str_of(a->name));
    if (other < 0)
        return;
    const pl_param *b = &c->b->model->params.at[other];
    if (!pl_shape_equal(&a->shape, &b->shape)) {
        DIFFER(c, "%s: shapes %s and %s\n", a->name, pl_show_shape(&a->shape).text, pl_show_shape(&b->shape).text);
        return;
    }
    compare_values(c, "", a, &c->a->weights, b, &c->b->weights);
    for (int i = 0; c->state && i < PL_MAX_MOMENTS; i++)
        if (c->a->moments[i].at || c->b->moments[i].at)
            compare_values(c, labels[i], a, &c->a->moments[i], b, &c->b->moments[i]);
}

static void put_state(pl_bytes *out, const pl_checkpoint *checkpoint)
{
    pl_printf(out, "epochs %" PRId64 ", steps %" PRId64 ", optimizer steps %" PRId64 ", next rate %.17g, ",
              checkpoint->epochs, checkpoint->steps, checkpoint->optimizer_steps, pl_optimizer_rate(checkpoint));
    pl_optimizer_put(out, checkpoint);
    pl_each(byte, out)
        if (*byte == '\n')
            *byte = ' ';
}

static void compare_state(comparison *c)
{
    pl_bytes a = {0};
    pl_bytes b = {0};
    put_state(&a, c->a);
    put_state(&b, c->b);
    if (strcmp(a.at, b.at) != 0)
        DIFFER(c, "first:  %s\nsecond: %s\n", a.at, b.at);
    pl_release(&a);
    pl_release(&b);
}

int pl_checkpoint_diff(pl_bytes *out, const pl_checkpoint *a, const pl_checkpoint *b, double tolerance, bool state)
{
    comparison c = {out, a, b, tolerance, state, 0};
    list_missing(&c, a, b, "first");
    list_missing(&c, b, a, "second");
    pl_each(vocab, &a->model->vocabs)
        compare_vocab(&c, vocab);
    pl_each(param, &a->model->params)
        compare_param(&c, param);
    if (state)
        compare_state(&c);
    return c.differences;
}

static bool alike(const pl_checkpoint *a, const char *a_path, const pl_checkpoint *b, const char *b_path, pl_error *err)
{
    if (!pl_model_same(a->model, a_path, b->model, b_path, err))
        return false;
    for (size_t i = 0; i < a->model->vocabs.count; i++)
        if (pl_first_difference(&a->vocabs[i], &b->vocabs[i]) >= 0)
            return pl_fail(err, "the vocabulary %s differs between %s and %s", a->model->vocabs.at[i].name, a_path,
                           b_path);
    return true;
}

pl_checkpoint *pl_checkpoint_average(const char *const *paths, size_t count, pl_error *err)
{
    pl_checkpoint *mean = pl_checkpoint_load(paths[count - 1], false, err);
    if (!mean)
        return NULL;
    size_t size = (size_t)mean->model->weight_count;
    double *sums = pl_new(double, size);
    bool ok = true;
    for (size_t i = 0; ok && i + 1 < count; i++) {
        pl_checkpoint *next = pl_checkpoint_load(paths[i], false, err);
        ok = next && alike(next, paths[i], mean, paths[count - 1], err);
        for (size_t j = 0; ok && j < size; j++)
            sums[j] += next->weights.at[j];
        pl_checkpoint_free(next);
    }
    for (size_t j = 0; ok && j < size; j++)
        mean->weights.at[j] = (float)((sums[j] + mean->weights.at[j]) / (double)count);
    free(sums);
    if (!ok) {
        pl_checkpoint_free(mean);
        return NULL;
    }
    pl_optimizer_forget(mean);
    mean->lacks_moments = false;
    return mean;
}
