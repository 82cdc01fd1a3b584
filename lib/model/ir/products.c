/* Finds the multiplications by a weight that all calls share, and splits those over a concatenation by
 * operand. */
#include "model/ir/axes.h"
#include "model/ir/passes.h"

#include <math.h>

typedef struct {
    pl_program *to;
    const pl_program *from;
    pl_ref *map;
    uint64_t *dependence;
} finder;

bool pl_as_factor(const pl_program *program, pl_ref ref, int64_t inputs, int64_t outputs, bool outputs_first,
                  pl_factor *found)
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

static pl_ref emit_product(pl_program *to, pl_factor by, pl_ref x)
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

static bool is_scattered(const pl_program *program, pl_count rows)
{
    pl_each(op, &program->ops)
        if (op->code == PL_OP_SCATTER && op->axes.d == rows)
            return true;
    return false;
}

/* The operation that makes the rows of x by repeating fewer, or NULL. A gather counts if it has a row for each edge of
 * a graph, as there are more of those than nodes. */
static const pl_op *repeater(const finder *f, pl_ref x)
{
    const pl_op *op = &f->from->ops.at[pl_behind_reshapes(f->from, x)];
    int64_t width = f->from->ops.at[x].size;
    bool repeats = (op->code == PL_OP_SPREAD && op->input_count == 1) ||
                   (op->code == PL_OP_GATHER && is_scattered(f->from, op->axes.d));
    return repeats && width && f->from->counts.at[op->axes.c].constant % width == 0 ? op : NULL;
}

/* Multiplies first and repeats afterwards, where it can. */
static pl_ref multiply_rows(const finder *f, pl_factor by, pl_ref x)
{
    pl_program *to = f->to;
    const pl_op *repeat = f->from->ops.at[x].size == by.weight.inputs ? repeater(f, x) : NULL;
    if (!repeat)
        return emit_product(to, by, f->map[x]);
    pl_ref inputs[] = {f->map[pl_input(f->from, repeat, 0)],
                       f->map[pl_input(f->from, repeat, repeat->input_count - 1)]};
    pl_count inputs_count = pl_count_of(&to->counts, &by.weight.inputs, 1);
    pl_count fewer = pl_count_over(&to->counts, pl_ir_floats(to, inputs[0]), inputs_count);
    inputs[0] = emit_product(to, by, pl_ir_reshape(to, inputs[0], fewer, by.weight.inputs));
    to->ops.at[inputs[0]].offset = repeat->code == PL_OP_GATHER;
    pl_axis_lengths axes = repeat->axes;
    axes.c = pl_count_scaled(&to->counts, pl_count_over(&to->counts, axes.c, inputs_count), by.weight.outputs);
    pl_ref repeated = pl_ir_axis_op(to, repeat->code, 0, axes, inputs, repeat->input_count);
    return pl_ir_reshape(to, repeated, f->from->ops.at[x].rows, by.weight.outputs);
}

static pl_ref split_rows_product(const finder *f, pl_factor by, pl_ref x)
{
    const pl_op *concat = &f->from->ops.at[x];
    bool repeats = false;
    for (int i = 0; concat->code == PL_OP_CONCAT && concat->size == by.weight.inputs && i < concat->input_count; i++)
        repeats |= repeater(f, pl_input(f->from, concat, i)) != NULL;
    if (!repeats)
        return multiply_rows(f, by, x);
    pl_ref sum = PL_NO_REF;
    for (int i = 0; i < concat->input_count; i++) {
        pl_ref part = pl_input(f->from, concat, i);
        by.weight.inputs = f->from->ops.at[part].size;
        if (!by.weight.inputs)
            continue;
        pl_ref term = multiply_rows(f, by, part);
        sum = sum == PL_NO_REF ? term : pl_ir_map(f->to, PL_FN_add, sum, term, PL_NO_REF);
        by.weight.offset += by.weight.inputs * by.weight.input_stride;
    }
    return sum;
}

static pl_ref split_product(const finder *f, pl_factor by, pl_ref x)
{
    const pl_op *concat = &f->from->ops.at[x];
    if (concat->rows)
        return split_rows_product(f, by, x);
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
    pl_factor by;
    f->to->block = op->block;
    f->to->at = op->at;
    if (!sizes.k || !op->size)
        return pl_ir_with_rows(f->to, pl_ir_constant(f->to, 0, op->size), op->rows);
    if (op->size == 1 && sizes.k > PL_LONGEST_DOT)
        return pl_ir_reduce(f->to, PL_OP_SUM, pl_ir_map(f->to, PL_FN_multiply, f->map[a], f->map[b], PL_NO_REF), 1);
    if (pl_as_factor(f->from, b, sizes.k, sizes.n, sizes.flip_b, &by))
        return sizes.flip_a ? emit_product(f->to, by, pl_ir_transpose(f->to, f->map[a], sizes.k, sizes.m))
                            : split_product(f, by, a);
    if (!pl_as_factor(f->from, a, sizes.k, sizes.m, !sizes.flip_a, &by))
        return PL_NO_REF;
    pl_ref columns = sizes.flip_b ? f->map[b] : pl_ir_transpose(f->to, f->map[b], sizes.k, sizes.n);
    return pl_ir_transpose(f->to, emit_product(f->to, by, columns), sizes.n, sizes.m);
}

/* A number that scales the product of an [n, k] and a [k, m] scales the first factor instead. */
static pl_ref rewrite_scaling(const finder *f, const pl_op *op, const int32_t *uses)
{
    const pl_program *from = f->from;
    int which = op->index == PL_FN_multiply && from->ops.at[pl_input(from, op, 0)].code == PL_OP_CONSTANT;
    const pl_op *number = &from->ops.at[pl_input(from, op, !which)],
                *product = &from->ops.at[pl_input(from, op, which)];
    if (number->code != PL_OP_CONSTANT || !isnormal(number->number) || !isnormal(1 / number->number) ||
        product->code != PL_OP_CONTRACT || product->size != op->size || uses[pl_input(from, op, which)] != 1 ||
        !pl_count_is_free(&from->counts, product->axes.b) || pl_count_is_free(&from->counts, product->axes.c) ||
        !pl_count_is_free(&from->counts, product->axes.d))
        return PL_NO_REF;
    f->to->block = op->block;
    f->to->at = op->at;
    pl_ref scale = pl_ir_constant(f->to, op->index == PL_FN_divide ? 1 / number->number : number->number, 1);
    pl_ref factors[] = {pl_ir_map(f->to, PL_FN_multiply, f->map[pl_input(from, product, 0)], scale, PL_NO_REF),
                        f->map[pl_input(from, product, 1)]};
    return pl_ir_axis_op(f->to, PL_OP_CONTRACT, 0, product->axes, factors, 2);
}

void pl_find_products(pl_program *to, const pl_program *from)
{
    finder f = {to, from, pl_copy_start(to, from), pl_dependence(from)};
    int32_t *uses = pl_count_uses(from, from->results.at, from->results.count, NULL, true);
    for (pl_ref ref = 0; ref < (pl_ref)from->ops.count; ref++) {
        const pl_op *op = &from->ops.at[ref];
        if (op->code == PL_OP_MATMUL)
            f.map[ref] = rewrite_matmul(&f, op);
        if (op->code == PL_OP_MAP && op->rows && (op->index == PL_FN_multiply || op->index == PL_FN_divide))
            f.map[ref] = rewrite_scaling(&f, op, uses);
        if (f.map[ref] == PL_NO_REF)
            f.map[ref] = pl_copy_op(to, from, ref, f.map);
    }
    pl_copy_finish(to, from->results.at, from->results.count, f.map);
    free(f.dependence);
    free(uses);
}
