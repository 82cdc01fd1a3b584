/* Finds the multiplications by a weight that all calls share, and splits those over a concatenation by operand. */
#include "model/ir/passes.h"

typedef struct {
    pl_program *to;
    const pl_program *from;
    pl_ref *map;
    uint64_t *dependence;
} finder;

/* A product that is yet to be given its input. */
typedef struct {
    pl_weight weight;
    bool frozen;
} factor;

/* Whether `ref` is a matrix inside a parameter. `outputs_first` says that it is stored as [outputs, inputs]. */
static bool as_factor(const pl_program *program, pl_ref ref, int64_t inputs, int64_t outputs, bool outputs_first,
                      factor *found)
{
    pl_shape stored = {2, {outputs_first ? outputs : inputs, outputs_first ? inputs : outputs}};
    pl_layout layout = {.stride = {stored.dim[1], 1}};
    const pl_op *op = &program->ops.at[ref];
    found->frozen = op->code == PL_OP_STOP;
    if (found->frozen)
        op = &program->ops.at[pl_input(program, op, 0)];
    if (op->code == PL_OP_REMAP && pl_shape_equal(&op->layout.shape, &stored)) {
        layout = op->layout;
        op = &program->ops.at[pl_input(program, op, 0)];
    }
    found->weight = (pl_weight){op->index, op->offset + layout.offset,   inputs,
                                outputs,   layout.stride[outputs_first], layout.stride[!outputs_first]};
    bool rows_apart = (layout.stride[1] == 1 && layout.stride[0] >= stored.dim[1]) ||
                      (layout.stride[0] == 1 && layout.stride[1] >= stored.dim[0]);
    return op->code == PL_OP_PARAM && rows_apart && outputs > 1; /* a single output is better off as a dot product */
}

static pl_ref emit_product(pl_program *to, factor by, pl_ref x)
{
    int64_t size = to->ops.at[x].size / by.weight.inputs * by.weight.outputs;
    return pl_ir_emit(to, (pl_op){.code = PL_OP_PRODUCT, .index = by.frozen, .size = size, .weight = by.weight}, &x, 1);
}

/* How many of the concatenation's parts, from `first` on, make one term of the split product. */
static int term_length(const finder *f, const pl_op *concat, int first, int64_t outputs)
{
    int64_t size = 0;
    int64_t least = PL_WEIGHTS_WORTH_HOISTING / outputs;
    uint64_t bits = 0;
    int end = first;
    for (; end < concat->input_count; end++) {
        pl_ref part = pl_input(f->from, concat, end);
        int64_t part_size = f->from->ops.at[part].size;
        if (end > first && size >= least && part_size >= least && f->dependence[part] != bits)
            break;
        size += part_size;
        bits |= f->dependence[part];
    }
    return end - first;
}

static pl_ref split_product(const finder *f, factor by, pl_ref x)
{
    const pl_op *concat = &f->from->ops.at[x];
    if (concat->code != PL_OP_CONCAT || f->to->block || concat->size != by.weight.inputs)
        return emit_product(f->to, by, f->map[x]);
    pl_ref sum = PL_NO_REF;
    pl_ints parts = {0};
    for (int first = 0; first < concat->input_count; first += (int)parts.count) {
        parts.count = 0;
        for (int i = 0, length = term_length(f, concat, first, by.weight.outputs); i < length; i++)
            pl_push(&parts, f->map[pl_input(f->from, concat, first + i)]);
        pl_ref input = pl_ir_concat(f->to, parts.at, (int)parts.count);
        by.weight.inputs = f->to->ops.at[input].size;
        pl_ref term = emit_product(f->to, by, input);
        sum = sum == PL_NO_REF ? term : pl_ir_map(f->to, PL_FN_add, sum, term, PL_NO_REF);
        by.weight.offset += by.weight.inputs * by.weight.input_stride;
    }
    pl_release(&parts);
    return sum;
}

static pl_ref rewrite_matmul(const finder *f, const pl_op *op)
{
    pl_matmul sizes = op->matmul;
    pl_ref a = pl_input(f->from, op, 0);
    pl_ref b = pl_input(f->from, op, 1);
    factor by;
    f->to->block = op->block;
    f->to->at = op->at;
    if (!sizes.k || !op->size)
        return pl_ir_constant(f->to, 0, op->size);
    if (as_factor(f->from, b, sizes.k, sizes.n, sizes.flip_b, &by))
        return sizes.flip_a ? emit_product(f->to, by, pl_ir_transpose(f->to, f->map[a], sizes.k, sizes.m))
                            : split_product(f, by, a);
    if (!as_factor(f->from, a, sizes.k, sizes.m, !sizes.flip_a, &by))
        return PL_NO_REF;
    pl_ref columns = sizes.flip_b ? f->map[b] : pl_ir_transpose(f->to, f->map[b], sizes.k, sizes.n);
    return pl_ir_transpose(f->to, emit_product(f->to, by, columns), sizes.n, sizes.m);
}

void pl_find_products(pl_program *to, const pl_program *from)
{
    finder f = {to, from, pl_copy_start(to, from), pl_dependence(from)};
    for (pl_ref ref = 0; ref < (pl_ref)from->ops.count; ref++) {
        if (from->ops.at[ref].code == PL_OP_MATMUL)
            f.map[ref] = rewrite_matmul(&f, &from->ops.at[ref]);
        if (f.map[ref] == PL_NO_REF)
            f.map[ref] = pl_copy_op(to, from, ref, f.map);
    }
    pl_copy_finish(to, from->results.at, from->results.count, f.map);
    free(f.dependence);
}
