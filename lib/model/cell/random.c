/* Random draws. */
#include "base/hash.h"
#include "model/cell/builtins.h"

static uint64_t mask_stream(pl_compiler *c, pl_term name)
{
    if (name->kind == PL_TERM_TEXT)
        return pl_hash_bytes(name->text.at, name->text.length);
    if (!pl_is_number(name))
        pl_reject(c, "a mask's name must be a string or a constant number, not %s", pl_show(c, name));
    return pl_hash_bytes(&name->number, sizeof name->number);
}

/* Uniform noise in the shape of `like`, which a whole example shares if it has a name. */
static pl_term draw(pl_compiler *c, pl_term like, pl_term name)
{
    uint64_t stream = name ? mask_stream(c, name) : (uint64_t)c->draws;
    c->draws++;
    struct pl_term *noise =
        pl_term_tensor(c, pl_tensor_random(c->program, like->axes.shape, stream, name).ref, &like->axes);
    noise->open = like->open;
    noise->pieces = like->pieces;
    return noise;
}

pl_term pl_do_noise(pl_compiler *c, const pl_term *in, int variant)
{
    return draw(c, pl_as_tensor(c, pl_do_fill(c, in, variant)), NULL);
}

/* The largest of the scores plus Gumbel noise is distributed as their softmax. */
pl_term pl_do_sample(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term x = pl_as_scores(c, in[0]);
    pl_term exponential = pl_unary(c, PL_FN_negate, pl_unary(c, PL_FN_log, draw(c, x, NULL)));
    pl_term perturbed = pl_binary(c, PL_FN_subtract, x, pl_unary(c, PL_FN_log, exponential));
    return pl_reduce(c, PL_REDUCE_ARGMAX, perturbed, pl_rank(x) - 1, false);
}

pl_term pl_do_dropout(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term x = pl_as_tensor(c, pl_do_float(c, in, variant));
    pl_term rate = in[1];
    if (pl_is_number(rate) ? !(rate->number >= 0 && rate->number <= 1) : pl_rank(pl_as_tensor(c, rate)))
        pl_reject(c, "a dropout rate is a number from 0 to 1, not %s", pl_show(c, rate));
    if (!c->training || (pl_is_number(rate) && rate->number == 0))
        return x;
    return pl_binary(c, PL_FN_multiply, x, pl_binary(c, PL_FN_keep, draw(c, x, in[2]), rate));
}
