/* Calls a plug-in's operation, which wants each tensor's rows end to end. */
#include "cpu/state.h"

/* Copies `size` floats at `offset` in each row of a value to or from `flat`. */
static void exchange(const pl_frame *frame, pl_ref ref, const pl_ints *rows, int64_t offset, int64_t size, float *flat,
                     bool inward)
{
    pl_each(row, rows) {
        float *at;
        pl_locate(frame, ref, &(pl_rows){.numbers = row, .count = 1}, &at);
        memcpy(inward ? at + offset : flat, inward ? flat : at + offset, (size_t)size * sizeof *flat);
        flat += size;
    }
}

/* The same for tensors that lie end to end in one value. */
static void exchange_all(const pl_frame *frame, pl_ref ref, const pl_ints *rows, const pleat_tensor *tensors, int count,
                         bool gradients, bool inward)
{
    int64_t offset = 0;
    for (const pleat_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        exchange(frame, ref, rows, offset, pl_plugin_tensor_size(tensor), gradients ? tensor->gradient : tensor->values,
                 inward);
        offset += pl_plugin_tensor_size(tensor);
    }
}

bool pl_cpu_run_plugin(const pl_frame *frame, pl_ref ref, const pl_ints *rows, pl_error *err)
{
    const pl_program *program = &frame->stage->program;
    const pl_op *op = &program->ops.at[ref];
    const pleat_operation *operation = program->plugins.at[op->index].operation;
    bool backward = op->code == PL_OP_UNPLUG;
    if (backward && !operation->backward)
        return pl_fail(err,
                       "the gradient of %s is needed, and its plug-in has none; wrap it in a cell with a grad clause",
                       operation->name);

    pleat_call call = program->plugins.at[op->index].call;
    pl_arena storage = {0};
    pl_plugin_allocate(&call, rows->count, backward, &storage);
    for (int i = 0; i < call.input_count; i++)
        exchange_all(frame, pl_input(program, op, i), rows, &call.inputs[i], 1, false, false);
    for (int i = 0; backward && i < 2; i++)
        exchange_all(frame, pl_input(program, op, call.input_count + i), rows, call.outputs, call.output_count, i,
                     false);
    const char *failure = backward ? operation->backward(&call) : operation->forward(&call);
    if (!failure)
        exchange_all(frame, ref, rows, backward ? call.inputs : call.outputs,
                     backward ? call.input_count : call.output_count, backward, true);
    pl_arena_free(&storage);
    return !failure || pl_fail(err, "%s: %s", operation->name, failure);
}
