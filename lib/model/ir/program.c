/* Builds programs, simplifying on the way. */
#include "model/ir/axes.h"
#include "model/ir/passes.h"

void pl_program_init(pl_program *program)
{
    *program = (pl_program){0};
    pl_push(&program->blocks, (pl_block){.parent = -1, .condition = PL_NO_REF});
    pl_count_of(&program->counts, NULL, 0);
}

void pl_program_free(pl_program *program)
{
    pl_release(&program->ops);
    pl_release(&program->inputs);
    pl_release(&program->blocks);
    pl_release(&program->plugins);
    pl_release(&program->counts);
    pl_release(&program->arguments);
    pl_release(&program->results);
}

static pl_op op_of(const pl_program *program, pl_ref ref)
{
    return program->ops.at[ref];
}

static bool acts_on_rows(const pl_op *op)
{
    return !pl_is_axis_op(op) && op->code != PL_OP_RESHAPE && op->code != PL_OP_RULE;
}

/* Whether an input with no rows serves as it is. */
static bool serves_all_rows(const pl_program *program, const pl_op *op, int which, pl_ref input)
{
    pl_factor factor;
    if (op->code == PL_OP_MATMUL && which == 1 &&
        pl_as_factor(program, input, op->matmul.k, op->matmul.n, op->matmul.flip_b, &factor))
        return true;
    return pl_is_uniform(program, input) || (op->code == PL_OP_MERGE && !which) || (op->code == PL_OP_RULED && which);
}

pl_ref pl_ir_emit(pl_program *program, pl_op op, const pl_ref *inputs, int count)
{
    bool same_everywhere = op.code == PL_OP_ARGUMENT || op.code == PL_OP_CONSTANT || op.code == PL_OP_PARAM;
    op.block = same_everywhere ? 0 : program->block;
    op.at = program->at;
    op.first_input = (int32_t)program->inputs.count;
    op.input_count = count;
    pl_append(&program->inputs, inputs, (size_t)count);
    for (int i = 0; i < count && acts_on_rows(&op) && !op.rows; i++)
        op.rows = op_of(program, inputs[i]).rows;
    for (int i = 0; i < count && acts_on_rows(&op) && op.rows; i++) {
        pl_ref input = pl_input(program, &op, i);
        if (!serves_all_rows(program, &op, i, input))
            input = pl_ir_with_rows(program, input, op.rows);
        program->inputs.at[op.first_input + i] = input;
    }
    pl_push(&program->ops, op);
    return (pl_ref)program->ops.count - 1;
}

static pl_ref emit_leaf(pl_program *program, pl_op op)
{
    return pl_ir_emit(program, op, NULL, 0);
}

pl_ref pl_ir_argument(pl_program *program, int64_t size)
{
    int32_t index = (int32_t)program->arguments.count;
    pl_push(&program->arguments, emit_leaf(program, (pl_op){.code = PL_OP_ARGUMENT, .index = index, .size = size}));
    return pl_last(&program->arguments);
}

pl_ref pl_ir_constant(pl_program *program, double number, int64_t size)
{
    return emit_leaf(program, (pl_op){.code = PL_OP_CONSTANT, .size = size, .number = (float)number});
}

pl_ref pl_ir_epoch(pl_program *program)
{
    return emit_leaf(program, (pl_op){.code = PL_OP_EPOCH, .size = 1});
}

pl_ref pl_ir_param(pl_program *program, int32_t param, int64_t size)
{
    return emit_leaf(program, (pl_op){.code = PL_OP_PARAM, .index = param, .size = size});
}

pl_ref pl_ir_random(pl_program *program, int64_t size, uint64_t stream, bool shared)
{
    return emit_leaf(program, (pl_op){.code = PL_OP_RANDOM, .index = shared, .size = size, .offset = (int64_t)stream});
}

static bool is_number(const pl_program *program, pl_ref ref, float number)
{
    return op_of(program, ref).code == PL_OP_CONSTANT && op_of(program, ref).number == number;
}

/* The value that `fn` leaves as it is, or PL_NO_REF. */
static pl_ref unchanged_input(const pl_program *program, pl_fn fn, const pl_ref *in)
{
    switch (fn) {
    case PL_FN_add:
    case PL_FN_multiply: {
        float neutral = fn == PL_FN_multiply;
        return is_number(program, in[0], neutral) ? in[1] : is_number(program, in[1], neutral) ? in[0] : PL_NO_REF;
    }
    case PL_FN_subtract:
        return is_number(program, in[1], 0) ? in[0] : PL_NO_REF;
    case PL_FN_divide:
    case PL_FN_pow:
        return is_number(program, in[1], 1) ? in[0] : PL_NO_REF;
    case PL_FN_where:
        return op_of(program, in[0]).code != PL_OP_CONSTANT ? PL_NO_REF : is_number(program, in[0], 0) ? in[2] : in[1];
    default:
        return PL_NO_REF;
    }
}

/* Only a weight is known to be finite: zero times anything else may be NaN. */
static bool is_weight_times_zero(const pl_program *program, pl_ref a, pl_ref b)
{
    return op_of(program, a).code == PL_OP_PARAM && is_number(program, b, 0);
}

pl_ref pl_ir_map(pl_program *program, pl_fn fn, pl_ref a, pl_ref b, pl_ref c)
{
    pl_ref in[3] = {a, b, c};
    int count = PL_MIN(pl_fns[fn].inputs, 3);
    double numbers[3] = {0};
    int constants = 0;
    int64_t size = 1;
    pl_count rows = PL_ONE;
    for (int i = 0; i < count; i++) {
        pl_op input = op_of(program, in[i]);
        size = input.size == 1 ? size : input.size;
        rows = rows ? rows : input.rows;
        constants += input.code == PL_OP_CONSTANT;
        numbers[i] = input.code == PL_OP_CONSTANT ? input.number : 0;
    }
    if (constants == count)
        return pl_ir_constant(program, pl_fn_value(fn, numbers[0], numbers[1], numbers[2]), size);
    pl_ref same = unchanged_input(program, fn, in);
    if (same != PL_NO_REF && op_of(program, same).size == size && op_of(program, same).rows == rows)
        return same;
    if (fn == PL_FN_multiply && (is_weight_times_zero(program, a, b) || is_weight_times_zero(program, b, a)))
        return pl_ir_constant(program, 0, size);
    if (fn == PL_FN_pow && is_number(program, b, 2) && op_of(program, a).size == size)
        return pl_ir_emit(program, (pl_op){.code = PL_OP_MAP, .index = PL_FN_multiply, .size = size}, (pl_ref[]){a, a},
                          2);
    return pl_ir_emit(program, (pl_op){.code = PL_OP_MAP, .index = (int32_t)fn, .size = size}, in, count);
}

pl_ref pl_ir_stop(pl_program *program, pl_ref x)
{
    pl_op op = op_of(program, x);
    return op.code == PL_OP_CONSTANT ? x : pl_ir_emit(program, (pl_op){.code = PL_OP_STOP, .size = op.size}, &x, 1);
}

/* Moves a slice of `*x` to the input that holds all of it, if there is one. */
static bool look_through(const pl_program *program, pl_ref *x, int64_t *offset, int64_t size)
{
    enum { MOST_PARTS_SEARCHED = 16 };
    const pl_op *op = &program->ops.at[*x];
    if (op->code == PL_OP_SLICE) {
        *offset += op->offset;
        *x = pl_input(program, op, 0);
        return true;
    }
    int64_t start = 0;
    for (int i = 0; op->code == PL_OP_CONCAT && i < PL_MIN(op->input_count, MOST_PARTS_SEARCHED); i++) {
        pl_ref part = pl_input(program, op, i);
        if (start <= *offset && *offset + size <= start + op_of(program, part).size &&
            op_of(program, part).rows == op->rows) {
            *offset -= start;
            *x = part;
            return true;
        }
        start += op_of(program, part).size;
    }
    return false;
}

pl_ref pl_ir_slice(pl_program *program, pl_ref x, int64_t offset, int64_t size)
{
    while (size != op_of(program, x).size && look_through(program, &x, &offset, size))
        continue;
    pl_op op = op_of(program, x);
    if (size == op.size)
        return x;
    if (op.code == PL_OP_CONSTANT)
        return pl_ir_constant(program, op.number, size);
    if (op.code == PL_OP_PARAM)
        return emit_leaf(program,
                         (pl_op){.code = PL_OP_PARAM, .index = op.index, .offset = op.offset + offset, .size = size});
    return pl_ir_emit(program, (pl_op){.code = PL_OP_SLICE, .offset = offset, .size = size}, &x, 1);
}

pl_ref pl_ir_concat(pl_program *program, const pl_ref *parts, int count)
{
    if (count == 1)
        return parts[0];
    int64_t size = 0;
    for (int i = 0; i < count; i++)
        size += op_of(program, parts[i]).size;
    return pl_ir_emit(program, (pl_op){.code = PL_OP_CONCAT, .size = size}, parts, count);
}

/* Drops axes of length 1, and joins neighbours that are one run. */
static pl_layout simplest(pl_layout layout)
{
    pl_layout simple = {.offset = layout.offset};
    for (int i = 0; i < layout.shape.rank; i++) {
        int64_t length = layout.shape.dim[i];
        int64_t last = simple.shape.rank - 1;
        if (length == 1)
            continue;
        if (last >= 0 && simple.stride[last] == layout.stride[i] * length)
            simple.shape.dim[last] *= length;
        else
            simple.shape.dim[simple.shape.rank++] = length;
        simple.stride[simple.shape.rank - 1] = layout.stride[i];
    }
    return simple;
}

pl_ref pl_ir_remap(pl_program *program, pl_ref x, pl_layout layout)
{
    layout = simplest(layout);
    int64_t size = pl_shape_size(&layout.shape);
    if (op_of(program, x).code == PL_OP_CONSTANT)
        return pl_ir_constant(program, op_of(program, x).number, size);
    if (layout.shape.rank == 0 || (layout.shape.rank == 1 && layout.stride[0] == 1))
        return pl_ir_slice(program, x, layout.offset, size);
    return pl_ir_emit(program, (pl_op){.code = PL_OP_REMAP, .size = size, .layout = layout}, &x, 1);
}

pl_ref pl_ir_transpose(pl_program *program, pl_ref x, int64_t rows, int64_t columns)
{
    return pl_ir_remap(program, x, (pl_layout){.shape = {2, {columns, rows}}, .stride = {1, columns}});
}

pl_ref pl_ir_reduce(pl_program *program, pl_opcode sum_max_or_argmax, pl_ref x, int64_t runs)
{
    if (op_of(program, x).size == runs && sum_max_or_argmax != PL_OP_ARGMAX)
        return x;
    if (op_of(program, x).size == runs)
        return pl_ir_with_rows(program, pl_ir_constant(program, 0, runs), op_of(program, x).rows);
    return pl_ir_emit(program, (pl_op){.code = sum_max_or_argmax, .size = runs}, &x, 1);
}

pl_ref pl_ir_pick(pl_program *program, pl_ref x, pl_ref k, int64_t size)
{
    pl_op index = op_of(program, k);
    int64_t runs = size ? op_of(program, x).size / size : 0;
    if (index.code == PL_OP_CONSTANT && index.number >= 0 && index.number < (float)runs)
        return pl_ir_slice(program, x, (int64_t)index.number * size, size);
    return pl_ir_emit(program, (pl_op){.code = PL_OP_PICK, .size = size}, (pl_ref[]){x, k}, 2);
}

pl_ref pl_ir_put(pl_program *program, pl_ref x, pl_ref k, pl_ref v)
{
    return pl_ir_emit(program, (pl_op){.code = PL_OP_PUT, .size = op_of(program, x).size}, (pl_ref[]){x, k, v}, 3);
}

/* If `*x`, stored as [rows, columns], is only another value's transpose, takes that value and flips it instead. */
static void absorb_transpose(const pl_program *program, pl_ref *x, bool *flip, int64_t rows, int64_t columns)
{
    const pl_op *op = &program->ops.at[*x];
    pl_shape stored = {2, {*flip ? columns : rows, *flip ? rows : columns}};
    if (op->code != PL_OP_REMAP || !pl_shape_equal(&op->layout.shape, &stored) || op->layout.offset ||
        op->layout.stride[0] != 1 || op->layout.stride[1] != stored.dim[0] ||
        op_of(program, pl_input(program, op, 0)).size != op->size)
        return;
    *x = pl_input(program, op, 0);
    *flip = !*flip;
}

pl_ref pl_ir_matmul(pl_program *program, pl_ref a, pl_ref b, pl_matmul sizes)
{
    absorb_transpose(program, &a, &sizes.flip_a, sizes.m, sizes.k);
    absorb_transpose(program, &b, &sizes.flip_b, sizes.k, sizes.n);
    pl_ref in[2] = {a, b};
    if (sizes.n == 1) { /* the same floats as its transpose, which has the vector on the left */
        in[0] = b;
        in[1] = a;
        sizes = (pl_matmul){.m = 1, .k = sizes.k, .n = sizes.m, .flip_b = !sizes.flip_a || sizes.m == 1};
    }
    if (sizes.k == 1)
        sizes.flip_a = sizes.flip_b = false;
    if (sizes.flip_a && (sizes.flip_b || sizes.m == 1)) { /* so that back ends meet three cases, not four */
        in[0] = pl_ir_transpose(program, in[0], sizes.k, sizes.m);
        sizes.flip_a = false;
    }
    return pl_ir_emit(program, (pl_op){.code = PL_OP_MATMUL, .size = sizes.m * sizes.n, .matmul = sizes}, in, 2);
}

pl_ref pl_ir_require(pl_program *program, pl_ref x, pl_ref condition, const char *message)
{
    pl_op op = {.code = PL_OP_REQUIRE, .size = op_of(program, x).size, .message = message};
    return pl_ir_emit(program, op, (pl_ref[]){x, condition}, 2);
}

int64_t pl_plugin_tensor_size(const pleat_tensor *tensor)
{
    int64_t size = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        size *= tensor->dim[axis];
    return size;
}

void pl_plugin_allocate(pleat_call *call, size_t rows, bool backward, pl_arena *storage)
{
    call->rows = rows;
    for (int i = 0; i < call->input_count + call->output_count; i++) {
        pleat_tensor *tensor = i < call->input_count ? &call->inputs[i] : &call->outputs[i - call->input_count];
        size_t floats = rows * (size_t)pl_plugin_tensor_size(tensor);
        tensor->values = pl_take_zeroed(storage, float, floats);
        tensor->gradient = backward ? pl_take_zeroed(storage, float, floats) : NULL;
    }
}

pl_ref pl_ir_plugin(pl_program *program, const pl_plugin_call *call, const pl_ref *inputs)
{
    pl_op op = {.code = PL_OP_PLUGIN, .index = (int32_t)program->plugins.count};
    for (int i = 0; i < call->call.output_count; i++)
        op.size += pl_plugin_tensor_size(&call->call.outputs[i]);
    pl_push(&program->plugins, *call);
    return pl_ir_emit(program, op, inputs, call->call.input_count);
}

int32_t pl_ir_block(pl_program *program, pl_ref condition, bool when)
{
    pl_push(&program->blocks, (pl_block){program->block, condition, when});
    return (int32_t)program->blocks.count - 1;
}

pl_ref pl_ir_merge(pl_program *program, pl_ref condition, pl_ref a, pl_ref b)
{
    if (a == b)
        return a;
    pl_op op = {.code = PL_OP_MERGE, .size = op_of(program, a).size};
    return pl_ir_emit(program, op, (pl_ref[]){condition, a, b}, 3);
}

pl_ref pl_ir_seed(pl_program *program, int64_t size)
{
    return emit_leaf(program, (pl_op){.code = PL_OP_SEED, .size = size});
}

pl_ref pl_ir_rule(pl_program *program, int32_t cell, const pl_ref *arguments, const pl_ref *gradients, int count)
{
    pl_ref rule = pl_ir_emit(program, (pl_op){.code = PL_OP_RULE, .index = cell}, arguments, count);
    pl_append(&program->inputs, gradients, (size_t)count);
    program->ops.at[rule].input_count += count;
    return rule;
}

pl_ref pl_ir_ruled(pl_program *program, pl_ref y, pl_ref rule, pl_ref seed)
{
    pl_op op = {.code = PL_OP_RULED, .size = op_of(program, y).size};
    return pl_ir_emit(program, op, (pl_ref[]){y, rule, seed}, 3);
}
