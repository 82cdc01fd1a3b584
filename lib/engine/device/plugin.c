#include "engine/device/plugin.h"

typedef struct {
    pl_plugin_exchange *exchange;
    void *context;
} mover;

/* For tensors that lie end to end in one value. */
static void exchange_all(mover m, pl_ref ref, const pleat_tensor *tensors, int count, bool gradients, bool inward)
{
    int64_t offset = 0;
    for (const pleat_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        m.exchange(m.context, ref, offset, pl_plugin_tensor_size(tensor), gradients ? tensor->gradient : tensor->values,
                   inward);
        offset += pl_plugin_tensor_size(tensor);
    }
}

bool pl_plugin_run(const pl_program *program, pl_ref ref, size_t rows, pl_plugin_exchange *exchange, void *context,
                   pl_error *err)
{
    mover m = {exchange, context};
    const pl_op *op = &program->ops.at[ref];
    const pleat_operation *operation = program->plugins.at[op->index].operation;
    bool backward = op->code == PL_OP_UNPLUG;
    if (backward && !operation->backward)
        return pl_fail(err,
                       "the gradient of %s is needed, and its plug-in has none; wrap it in a cell with a grad clause",
                       operation->name);

    pleat_call call = program->plugins.at[op->index].call;
    pl_arena storage = {0};
    pl_plugin_allocate(&call, rows, backward, &storage);
    for (int i = 0; i < call.input_count; i++)
        exchange_all(m, pl_input(program, op, i), &call.inputs[i], 1, false, false);
    for (int i = 0; backward && i < 2; i++)
        exchange_all(m, pl_input(program, op, call.input_count + i), call.outputs, call.output_count, i, false);
    const char *failure = backward ? operation->backward(&call) : operation->forward(&call);
    if (!failure)
        exchange_all(m, ref, backward ? call.inputs : call.outputs, backward ? call.input_count : call.output_count,
                     backward, true);
    pl_arena_free(&storage);
    return !failure || pl_fail(err, "%s: %s", operation->name, failure);
}
