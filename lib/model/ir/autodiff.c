/* Reverse-mode differentiation. The backward pass is more IR, appended to the forward one. */
#include "model/ir/axes.h"
#include "model/ir/passes.h"

#include <math.h>

enum { LONGEST_UNMAPPED = 128 };

/* Part of a value's gradient: `ref`, to be added at `offset`. */
typedef struct {
    pl_ref ref;
    int64_t offset;
} share;
typedef PL_VEC(share) shares;

typedef struct {
    pl_stage *stage;
    pl_program *program;
    int32_t rules;
    bool *varies;   /* by forward value: it depends smoothly on a parameter or a differentiable argument */
    shares *shares; /* by forward value */
    pl_ref *seeds;  /* for a SEED, the gradient that it stands for */
} deriver;

/* By value, as emitting moves the list. */
static pl_op op_of(const deriver *d, pl_ref ref)
{
    return d->program->ops.at[ref];
}

static pl_ref input_of(const deriver *d, pl_op op, int which)
{
    return pl_input(d->program, &op, which);
}

static pl_ref map2(const deriver *d, pl_fn fn, pl_ref a, pl_ref b)
{
    return pl_ir_map(d->program, fn, a, b, PL_NO_REF);
}

static pl_ref zeros(const deriver *d, int64_t size)
{
    return pl_ir_constant(d->program, 0, size);
}

/* Repeats each float of x so that the whole has `size`. */
static pl_ref spread(const deriver *d, pl_ref x, int64_t size)
{
    int64_t runs = op_of(d, x).size;
    return pl_ir_remap(d->program, x, (pl_layout){.shape = {2, {runs, size / runs}}, .stride = {1, 0}});
}

static bool obeys(const deriver *d, pl_op rule)
{
    return d->rules == PL_ALL_RULES || d->rules == rule.index;
}

static bool passes_gradient(const deriver *d, pl_op op, int input)
{
    switch (op.code) {
    case PL_OP_MAP:
        return *pl_fns[op.index].derivative[input];
    case PL_OP_STOP:
    case PL_OP_ARGMAX:
    case PL_OP_TOP:
        return false;
    case PL_OP_REDUCE:
        return op.index != PL_ARGMAXIMUM;
    case PL_OP_REQUIRE:
    case PL_OP_SPREAD:
    case PL_OP_GATHER:
    case PL_OP_SCATTER:
    case PL_OP_PICK:
    case PL_OP_PUT:
        return input != 1;
    case PL_OP_MERGE:
        return input != 0;
    case PL_OP_RULE:
        return input < op.input_count / 2;
    case PL_OP_RULED:
        return input == obeys(d, op_of(d, input_of(d, op, 1)));
    default:
        return true;
    }
}

static void find_varying(const deriver *d, const bool *differentiable)
{
    for (pl_ref ref = 0; ref < d->stage->first_backward; ref++) {
        pl_op op = op_of(d, ref);
        d->varies[ref] = op.code == PL_OP_PARAM || (op.code == PL_OP_PRODUCT && !op.index) ||
                         (op.code == PL_OP_ARGUMENT && differentiable[op.index]);
        for (int i = 0; i < op.input_count; i++)
            d->varies[ref] |= d->varies[input_of(d, op, i)] && passes_gradient(d, op, i);
    }
}

static void emit_sink(const deriver *d, pl_op sink, const pl_ref *inputs, int count)
{
    pl_push(&d->stage->sinks, pl_ir_emit(d->program, sink, inputs, count));
}

/* Sends `gradient` to a parameter, at `offset` from `param`, or to the run of it that `key` picks. An outer product is
 * never formed: its factors wait, to become one large product. */
static void sink_into(const deriver *d, pl_op param, int64_t offset, pl_ref gradient, pl_ref key)
{
    pl_op made = op_of(d, gradient);
    int keys = key != PL_NO_REF;
    if (made.code != PL_OP_MATMUL || made.matmul.k != 1 || made.matmul.m == 1) {
        gradient = keys ? gradient : pl_ir_sum_rows(d->program, gradient);
        pl_op sink = {.code = PL_OP_SINK, .index = param.index, .offset = param.offset + offset, .size = made.size};
        emit_sink(d, sink, (pl_ref[]){gradient, key}, 1 + keys);
        return;
    }
    pl_weight weight = {param.index, param.offset + offset, made.matmul.n, made.matmul.m, 1, made.matmul.n};
    pl_op sink = {.code = PL_OP_SINK_OUTER, .offset = made.size, .weight = weight};
    emit_sink(d, sink, (pl_ref[]){input_of(d, made, 1), input_of(d, made, 0), key}, 2 + keys);
}

/* Whether the keys are arithmetic on an arange and sizes, as those of W[:n] are. */
static bool is_range(const deriver *d, pl_ref keys, int depth)
{
    pl_op op = op_of(d, keys);
    bool range = op.code == PL_OP_ARANGE;
    for (int i = 0; depth && op.code == PL_OP_MAP && i < op.input_count; i++)
        range |= is_range(d, input_of(d, op, i), depth - 1);
    return range;
}

/* Adds `gradient`, which holds for the rows of the current block, to that of `target` at `offset`. */
static void contribute(const deriver *d, pl_ref target, int64_t offset, pl_ref gradient)
{
    pl_program *program = d->program;
    pl_op op = op_of(d, target);
    int64_t size = op_of(d, gradient).size;
    if (!d->varies[target] || !size)
        return;
    if (op.code == PL_OP_PARAM) {
        sink_into(d, op, offset, gradient, PL_NO_REF);
        return;
    }
    if (pl_is_lookup(program, &op) && size == op.size) {
        pl_op table = op_of(d, input_of(d, op, 0));
        if (is_range(d, input_of(d, op, 1), 2)) /* a slice has a dense gradient, whether its length is fixed or free */
            sink_into(d, table, 0, zeros(d, 1), PL_NO_REF);
        sink_into(d, table, 0, gradient, input_of(d, op, 1));
        return;
    }
    gradient = pl_ir_with_rows(program, gradient, op.rows);
    int32_t inner = program->block;
    while (program->block != op.block && program->block) { /* the other rows of the outer block get zero */
        pl_block block = program->blocks.at[program->block];
        pl_ref none = zeros(d, size);
        program->block = block.parent;
        gradient = pl_ir_merge(program, block.condition, block.when ? gradient : none, block.when ? none : gradient);
    }
    program->block = inner;
    pl_push(&d->shares[target], (share){gradient, offset});
}

/* The places where a share starts or ends, ascending and once each. */
static pl_longs find_edges(const deriver *d, const shares *parts, int64_t size)
{
    pl_longs edges = {0};
    pl_push(&edges, 0);
    pl_push(&edges, size);
    pl_each(part, parts) {
        pl_push(&edges, part->offset);
        pl_push(&edges, part->offset + op_of(d, part->ref).size);
    }
    qsort(edges.at, edges.count, sizeof *edges.at, pl_compare_longs);
    size_t kept = 1;
    for (size_t i = 1; i < edges.count; i++)
        if (edges.at[i] != edges.at[kept - 1])
            edges.at[kept++] = edges.at[i];
    edges.count = kept;
    return edges;
}

/* Adds up a value's shares, piece by piece, so that the gradients of a split are joined and never padded. */
static pl_ref total_gradient(const deriver *d, pl_ref ref)
{
    const shares *parts = &d->shares[ref];
    if (!parts->count)
        return PL_NO_REF;
    pl_longs edges = find_edges(d, parts, op_of(d, ref).size);
    pl_ints pieces = {0};
    pl_fill(&pieces, edges.count - 1, 0xff);
    pl_each(part, parts) {
        const int64_t *edge = bsearch(&part->offset, edges.at, edges.count, sizeof *edges.at, pl_compare_longs);
        for (int64_t end = part->offset + op_of(d, part->ref).size; *edge < end; edge++) {
            pl_ref *piece = &pieces.at[edge - edges.at];
            pl_ref more = pl_ir_slice(d->program, part->ref, *edge - part->offset, edge[1] - *edge);
            *piece = *piece == PL_NO_REF ? more : map2(d, PL_FN_add, *piece, more);
        }
    }
    for (size_t i = 0; i < pieces.count; i++)
        if (pieces.at[i] == PL_NO_REF)
            pieces.at[i] = zeros(d, edges.at[i + 1] - edges.at[i]);
    pl_ref total = pl_ir_concat(d->program, pieces.at, (int)pieces.count);
    pl_release(&pieces);
    pl_release(&edges);
    return total;
}

/* Builds a derivative from its postfix formula in the table of pointwise functions. */
static pl_ref emit_formula(const deriver *d, const char *formula, pl_ref y, pl_ref gradient)
{
    pl_ref stack[PL_DEEPEST_FORMULA] = {0};
    int depth = 0;
    while (*formula) {
        char letter = *formula;
        pl_fn fn = pl_formula_next(&formula);
        pl_ref value = letter == 'y' ? y : gradient;
        if (fn != PL_FN_COUNT) {
            depth -= pl_fns[fn].inputs;
            value = pl_ir_map(d->program, fn, stack[depth], stack[depth + 1], stack[depth + 2]);
        } else if (letter <= '9') {
            value = pl_ir_constant(d->program, letter - '0', 1);
        } else if (letter <= 'c') {
            value = input_of(d, op_of(d, y), letter - 'a');
        }
        stack[depth++] = value;
    }
    return stack[0];
}

/* The scalar that `ref` repeats, or else `ref`: a pointwise function broadcasts for nothing. */
static pl_ref unspread(const deriver *d, pl_ref ref)
{
    pl_op op = op_of(d, ref);
    return op.code == PL_OP_REMAP && op_of(d, input_of(d, op, 0)).size == 1 ? input_of(d, op, 0) : ref;
}

static pl_ref derive_map(const deriver *d, pl_ref y, int which, pl_ref gradient)
{
    pl_op op = op_of(d, y);
    pl_ref full = emit_formula(d, pl_fns[op.index].derivative[which], y, unspread(d, gradient));
    full = spread(d, full, op.size);
    return pl_ir_reduce(d->program, PL_OP_SUM, full, op_of(d, input_of(d, op, which)).size);
}

static pl_ref derive_max(const deriver *d, pl_ref x, pl_ref gradient)
{
    int64_t runs = op_of(d, gradient).size;
    int64_t length = op_of(d, x).size / runs;
    pl_ref places = pl_ir_reduce(d->program, PL_OP_ARGMAX, x, runs);
    if (runs == 1)
        return pl_ir_put(d->program, zeros(d, length), places, gradient);
    pl_count_table *counts = &d->program->counts;
    pl_axis_lengths axes = {.a = pl_ir_floats(d->program, places), .b = pl_count_of(counts, &length, 1)};
    return pl_ir_like(d->program, pl_ir_axis_op(d->program, PL_OP_SPREAD, 0, axes, (pl_ref[]){gradient, places}, 2), x);
}

static pl_ref derive_matmul(const deriver *d, pl_op op, int which, pl_ref g)
{
    pl_matmul s = op.matmul;
    pl_ref a = input_of(d, op, 0);
    pl_ref b = input_of(d, op, 1);
    if (which == 0)
        return s.flip_a ? pl_ir_matmul(d->program, b, g, (pl_matmul){s.k, s.n, s.m, s.flip_b, true})
                        : pl_ir_matmul(d->program, g, b, (pl_matmul){s.m, s.n, s.k, false, !s.flip_b});
    return s.flip_b ? pl_ir_matmul(d->program, g, a, (pl_matmul){s.n, s.m, s.k, true, s.flip_a})
                    : pl_ir_matmul(d->program, a, g, (pl_matmul){s.k, s.m, s.n, !s.flip_a, false});
}

static pl_ref derive_product(const deriver *d, pl_op op, pl_ref gradient)
{
    pl_weight w = op.weight;
    op.weight = (pl_weight){w.param, w.offset, w.outputs, w.inputs, w.output_stride, w.input_stride};
    op.size = op_of(d, input_of(d, op, 0)).size;
    return pl_ir_emit(d->program, op, &gradient, 1);
}

/* UNMAP adds in turn, so a long broadcast along any axis but the last is summed first. */
static pl_ref derive_remap(const deriver *d, pl_layout layout, int64_t size, pl_ref gradient)
{
    pl_count_table *counts = &d->program->counts;
    pl_dim *lengths = layout.shape.dim;
    for (int axis = 0; axis + 1 < layout.shape.rank; axis++) {
        if (layout.stride[axis] || lengths[axis] <= LONGEST_UNMAPPED)
            continue;
        pl_count rows = op_of(d, gradient).rows;
        pl_axis_lengths axes = {.a = pl_count_times(counts, rows, pl_count_of(counts, lengths, axis)),
                                .b = pl_count_of(counts, lengths + axis, 1),
                                .c = pl_count_of(counts, lengths + axis + 1, layout.shape.rank - axis - 1)};
        lengths[axis] = 1;
        gradient = pl_ir_axis_op(d->program, PL_OP_REDUCE, PL_SUM, axes, &gradient, 1);
        gradient = pl_ir_reshape(d->program, gradient, rows, pl_shape_size(&layout.shape));
    }
    return pl_ir_emit(d->program, (pl_op){.code = PL_OP_UNMAP, .size = size, .layout = layout}, &gradient, 1);
}

/* The gradient of input `which`, for the operations where that is one whole value. */
static pl_ref derive_input(const deriver *d, pl_ref y, int which, pl_ref gradient)
{
    pl_program *program = d->program;
    pl_op op = op_of(d, y);
    pl_ref input = input_of(d, op, which);
    int64_t size = op_of(d, input).size;
    switch (op.code) {
    case PL_OP_MAP:
        return derive_map(d, y, which, gradient);
    case PL_OP_REMAP:
        return derive_remap(d, op.layout, size, gradient);
    case PL_OP_SUM:
        return spread(d, gradient, size);
    case PL_OP_MAX:
        return derive_max(d, input, gradient);
    case PL_OP_PICK:
        return pl_ir_put(program, zeros(d, size), input_of(d, op, 1), gradient);
    case PL_OP_PUT:
        return which ? pl_ir_pick(program, gradient, input_of(d, op, 1), size) : gradient;
    case PL_OP_MATMUL:
        return derive_matmul(d, op, which, gradient);
    case PL_OP_PRODUCT:
        return which ? gradient : derive_product(d, op, gradient);
    case PL_OP_RESHAPE:
        return pl_ir_like(program, gradient, input);
    default:
        return pl_is_axis_op(&op) ? pl_derive_axis_op(program, y, which, gradient) : gradient;
    }
}

static void derive_merge(const deriver *d, pl_op op, pl_ref gradient)
{
    pl_program *program = d->program;
    for (int which = 1; which <= 2; which++) {
        pl_ref branch = input_of(d, op, which);
        int32_t block = op_of(d, branch).block;
        program->block = op.block;
        bool made_inside = block && program->blocks.at[block].parent == op.block;
        program->block = made_inside ? block : pl_ir_block(program, input_of(d, op, 0), which == 1);
        contribute(d, branch, 0, gradient);
    }
}

/* Hands each of the first `count` inputs of `op` its piece of `whole`. */
static void deal_out(const deriver *d, pl_op op, int count, pl_ref whole)
{
    int64_t offset = 0;
    for (int i = 0; i < count; i++) {
        pl_ref input = input_of(d, op, i);
        if (d->varies[input])
            contribute(d, input, 0, pl_ir_slice(d->program, whole, offset, op_of(d, input).size));
        offset += op_of(d, input).size;
    }
}

static void derive_plugin(const deriver *d, pl_ref y, pl_ref gradient)
{
    pl_op op = op_of(d, y);
    pl_op back = {.code = PL_OP_UNPLUG, .index = op.index};
    pl_ref inputs[PLEAT_MAX_TENSORS + 2];
    for (int i = 0; i < op.input_count; i++) {
        inputs[i] = input_of(d, op, i);
        back.size += op_of(d, inputs[i]).size;
    }
    inputs[op.input_count] = y;
    inputs[op.input_count + 1] = gradient;
    deal_out(d, op, op.input_count, pl_ir_emit(d->program, back, inputs, op.input_count + 2));
}

/* The copy of a block inside a grad clause, whose conditions may have been copied. */
static int32_t copy_block(const deriver *d, int32_t block, const pl_ref *map, int32_t *copies)
{
    if (block && !copies[block]) {
        pl_block copy = d->program->blocks.at[block];
        int32_t parent = copy_block(d, copy.parent, map, copies);
        copies[block] = block;
        if (parent != copy.parent || map[copy.condition] != copy.condition) {
            d->program->block = parent;
            copies[block] = pl_ir_block(d->program, map[copy.condition], copy.when);
        }
    }
    return copies[block];
}

/* Emits the clause again, with real gradients in place of its seeds. */
static void derive_rule(const deriver *d, pl_ref ref)
{
    pl_program *program = d->program;
    pl_op rule = op_of(d, ref);
    int count = rule.input_count / 2;
    int32_t *uses = pl_count_uses(program, &program->inputs.at[rule.first_input + count], (size_t)count, NULL, false);
    int32_t *blocks = pl_new(int32_t, program->blocks.count);
    pl_ref *map = pl_new(pl_ref, (size_t)ref);
    for (pl_ref at = 0; at < ref; at++) {
        pl_op op = op_of(d, at);
        map[at] = at;
        if (!uses[at])
            continue;
        int32_t block = copy_block(d, op.block, map, blocks);
        bool changed = block != op.block;
        for (int i = 0; i < op.input_count; i++)
            changed |= map[input_of(d, op, i)] != input_of(d, op, i);
        if (op.code == PL_OP_SEED) {
            program->block = block;
            map[at] = d->seeds[at] ? d->seeds[at] : pl_ir_with_rows(program, zeros(d, op.size), op.rows);
        } else if (changed) {
            map[at] = pl_copy_op(program, program, at, map);
            program->ops.at[map[at]].block = block;
        }
    }
    program->block = rule.block;
    for (int i = 0; i < count; i++)
        contribute(d, input_of(d, rule, i), 0, map[input_of(d, rule, count + i)]);
    free(map);
    free(blocks);
    free(uses);
}

/* A row that nothing reads has the gradient 0, and must add nothing to the weight's even if it is not finite. */
static pl_ref rows_for_sink(const deriver *d, pl_op product)
{
    pl_ref x = input_of(d, product, 0);
    if (!product.offset)
        return x;
    pl_ref finite = map2(d, PL_FN_less, map2(d, PL_FN_abs, x, PL_NO_REF), pl_ir_constant(d->program, INFINITY, 1));
    return pl_ir_map(d->program, PL_FN_where, finite, x, zeros(d, 1));
}

static void derive(const deriver *d, pl_ref y, pl_ref gradient)
{
    pl_op op = op_of(d, y);
    if (op.code == PL_OP_ARGUMENT) {
        d->stage->feed_gradients.at[op.index] = gradient;
    } else if (op.code == PL_OP_SLICE) {
        contribute(d, input_of(d, op, 0), op.offset, gradient);
    } else if (op.code == PL_OP_CONCAT) {
        deal_out(d, op, op.input_count, gradient);
    } else if (op.code == PL_OP_MERGE) {
        derive_merge(d, op, gradient);
    } else if (op.code == PL_OP_PLUGIN) {
        derive_plugin(d, y, gradient);
    } else if (pl_is_lookup(d->program, &op)) {
        contribute(d, y, 0, gradient);
    } else if (op.code == PL_OP_RULED && passes_gradient(d, op, 1)) {
        d->seeds[input_of(d, op, 1)] = d->seeds[input_of(d, op, 2)] = gradient;
    } else {
        for (int i = 0; i < op.input_count; i++)
            if (d->varies[input_of(d, op, i)] && passes_gradient(d, op, i))
                contribute(d, input_of(d, op, i), 0, derive_input(d, y, i, gradient));
        if (op.code == PL_OP_PRODUCT && !op.index)
            emit_sink(d, (pl_op){.code = PL_OP_SINK_OUTER, .weight = op.weight},
                      (pl_ref[]){rows_for_sink(d, op), gradient}, 2);
    }
}

static pl_ref result_gradient(const deriver *d, pl_ref result)
{
    pl_op like = {.rows = op_of(d, result).rows, .size = op_of(d, result).size};
    pl_ref seed = pl_ir_argument_like(d->program, like);
    return d->program->lists_result ? pl_ir_stack(d->program, seed, d->program->items) : seed;
}

void pl_differentiate(pl_stage *stage, const bool *differentiable, int32_t rules)
{
    pl_program *program = &stage->program;
    size_t count = program->ops.count;
    deriver d = {stage, program, rules, pl_new(bool, count), pl_new(shares, count), pl_new(pl_ref, count)};
    find_varying(&d, differentiable);
    pl_each(result, &program->results)
        contribute(&d, *result, 0, result_gradient(&d, *result));
    for (pl_ref ref = (pl_ref)count; ref--;) {
        program->block = op_of(&d, ref).block;
        program->at = op_of(&d, ref).at;
        pl_ref gradient = total_gradient(&d, ref);
        if (op_of(&d, ref).code == PL_OP_RULE && d.seeds[ref])
            derive_rule(&d, ref);
        else if (gradient != PL_NO_REF)
            derive(&d, ref, gradient);
        pl_release(&d.shares[ref]);
    }
    program->block = 0;
    free(d.varies);
    free(d.shares);
    free(d.seeds);
}
