#include "run/check/axes.h"

#include "engine/device/device.h"

#include <math.h>

typedef struct {
    const pl_op *op;
    int64_t b, c, d, start;
    pl_decisions *decisions;
} lengths;

int64_t pl_decide_largest(pl_decisions *decisions, const double *x, int64_t count, int64_t stride)
{
    int64_t best = 0;
    for (int64_t i = 1; i < count; i++)
        best = x[i * stride] > x[best * stride] ? i : best;
    return (int64_t)pl_decide(decisions, (double)best);
}

static void reduce(const lengths *n, const double *x, double *out)
{
    for (int64_t k = 0; n->b && k < n->c; k++) {
        int64_t best = n->op->index == PL_SUM ? -1 : pl_decide_largest(n->decisions, x + k, n->b, n->c);
        if (best >= 0)
            out[k] = n->op->index == PL_MAXIMUM ? x[best * n->c + k] : (double)best;
        for (int64_t j = 0; best < 0 && j < n->b; j++)
            out[k] += x[j * n->c + k];
    }
}

/* CUT, PASTE, GATHER and SCATTER pair each of d rows with one of b. */
static bool move_rows(const lengths *n, const double *x, const double *places, double *out, pl_error *err)
{
    pl_opcode code = n->op->code;
    bool takes = code == PL_OP_CUT || code == PL_OP_GATHER, largest = code == PL_OP_SCATTER && n->op->index != PL_SUM;
    bool *met = pl_new(bool, (size_t)n->b), ok = true;
    for (int64_t j = 0; ok && j < n->d; j++) {
        double place = code == PL_OP_CUT || code == PL_OP_PASTE ? (double)(n->start + j * n->op->axes.step) : places[j];
        ok = (place >= 0 && place < (double)n->b) || pl_index_fails(err, place, n->b);
        for (int64_t k = 0; ok && k < n->c; k++) {
            double *to = &out[(takes ? j : (int64_t)place) * n->c + k],
                   from = x[(takes ? (int64_t)place : j) * n->c + k];
            if (!largest)
                *to += from;
            else if (!met[(int64_t)place] || pl_decide(n->decisions, from > *to))
                *to = from;
        }
        if (ok)
            met[(int64_t)place] = true;
    }
    free(met);
    return ok;
}

static void top(const lengths *n, const double *x, double *out)
{
    bool *taken = pl_new(bool, (size_t)n->b);
    for (int64_t rank = 0; rank < n->d; rank++) {
        int64_t best = -1;
        for (int64_t j = 0; j < n->b; j++)
            best = !taken[j] && (best < 0 || x[j] > x[best] || (isnan(x[j]) && !isnan(x[best]))) ? j : best;
        if (best >= 0)
            taken[best] = true;
        out[rank] = pl_decide(n->decisions, (double)best);
    }
    free(taken);
}

/* Element [j, k, l] of the operations that visit all of b, c and d. */
static void visit(const lengths *n, int64_t j, int64_t k, int64_t l, const double *x, const double *y, double *out)
{
    int64_t b = n->b, c = n->c, d = n->d, step = n->op->index ? -1 : 1, row = step < 0 ? b - 1 - j : j;
    switch (n->op->code) {
    case PL_OP_SPREAD:
        out[j * c + k] = x[k];
        break;
    case PL_OP_SWAP:
        out[(k * b + j) * d + l] = x[(j * c + k) * d + l];
        break;
    case PL_OP_SCAN:
        out[row * c + k] = x[row * c + k] + (j ? out[(row - step) * c + k] : 0);
        break;
    case PL_OP_CONTRACT:
        out[j * d + l] += x[j * c + k] * y[k * d + l];
        break;
    default:
        out[j * c + k] = x[j * c + k];
    }
}

static int64_t floats_of(const pl_program *program, const pl_op *op, const int64_t *sizes)
{
    return op->size * pl_count_evaluate(&program->counts.at[op->rows], sizes);
}

bool pl_reference_axis_op(const pl_program *program, const pl_op *op, const int64_t *sizes, const double *x,
                          const double *y, double *out, pl_decisions *decisions, pl_error *err)
{
    const pl_product_of_lengths *counts = program->counts.at;
    lengths n = {op,
                 pl_count_evaluate(&counts[op->axes.b], sizes),
                 pl_count_evaluate(&counts[op->axes.c], sizes),
                 pl_count_evaluate(&counts[op->axes.d], sizes),
                 pl_dim_evaluate(op->axes.start, sizes),
                 decisions};
    int64_t a = pl_count_evaluate(&counts[op->axes.a], sizes), shares[3] = {0};
    for (int i = 0; a && i <= op->input_count; i++)
        shares[i] = floats_of(program, i ? &program->ops.at[pl_input(program, op, i - 1)] : op, sizes) / a;
    for (int64_t i = 0; i < a; i++, out += shares[0], x += shares[1], y += shares[2]) {
        if (op->code == PL_OP_SIZE || op->code == PL_OP_ARANGE)
            *out = (double)(n.start + i);
        else if (op->code == PL_OP_REDUCE)
            reduce(&n, x, out);
        else if (op->code == PL_OP_TOP)
            top(&n, x, out);
        else if (op->code < PL_OP_CUT || op->code > PL_OP_SCATTER)
            for (int64_t at = 0; at < n.b * n.c * n.d; at++)
                visit(&n, at / n.d / n.c, at / n.d % n.c, at % n.d, x, y, out);
        else if (!move_rows(&n, x, y, out, err))
            return false;
    }
    return true;
}
