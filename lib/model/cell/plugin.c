/* Operations from plug-ins: loading them, and checking their calls. */
#include "model/cell/compiler.h"
#include "model/cell/registry.h"

#include <dlfcn.h>

/* A shared object belongs to the whole process, and so does the list of what it provides. */
enum { MAX_OPERATIONS = 256 };
static const pleat_operation *operations[MAX_OPERATIONS];
static int32_t operation_count;

int32_t pl_plugin_count(void)
{
    return operation_count;
}

const pleat_operation *pl_plugin_at(int32_t operation)
{
    return operations[operation];
}

/* Plug-ins may have been written before these were built in. */
static bool may_replace(const char *name, int32_t builtin)
{
    static const char *const newer[] = {"arange",       "argsort",     "binary_cross_entropy",
                                        "cumsum",       "elu",         "erf",
                                        "gelu",         "leaky_relu",  "segment_max",
                                        "segment_mean", "segment_min", "segment_softmax",
                                        "segment_sum",  "silu",        "sort",
                                        "std",          "topk",        "var"};
    for (size_t i = 0; i < PL_COUNT(newer); i++)
        if (!strcmp(name, newer[i]))
            return builtin == pl_builtin_among(pl_str_of(name), 0);
    return false;
}

static bool add_operation(const pleat_operation *operation, pl_error *err)
{
    for (int32_t i = 0; i < operation_count; i++)
        if (operations[i] == operation)
            return true;
    if (!operation->name || !operation->shape || !operation->forward)
        return pl_fail(err, "each operation needs a name, a shape rule and a forward function");
    int32_t taken = pl_builtin_among(pl_str_of(operation->name), operation_count);
    if (taken >= 0 && !may_replace(operation->name, taken))
        return pl_fail(err, "there is already an operation named '%s'", operation->name);
    if (operation_count == MAX_OPERATIONS)
        return pl_fail(err, "plug-ins may add at most %d operations", MAX_OPERATIONS);
    operations[operation_count++] = operation;
    return true;
}

static bool add_table(const pleat_plugin_table *table, pl_error *err)
{
    if (!table)
        return pl_fail(err, "it does not define pleat_plugin");
    if (table->version != PLEAT_PLUGIN_VERSION)
        return pl_fail(err, "it was built for version %d of pleat_plugin.h, not %d", table->version,
                       PLEAT_PLUGIN_VERSION);
    for (int i = 0; i < table->operation_count; i++)
        if (!add_operation(&table->operations[i], err))
            return false;
    return true;
}

bool pl_plugin_load(const char *path, pl_error *err)
{
    pl_bytes file = {0}; /* a bare name would be looked for among the system's libraries */
    pl_printf(&file, "%s%s", strchr(path, '/') ? "" : "./", path);
    void *library = dlopen(file.at, RTLD_NOW | RTLD_LOCAL);
    pl_release(&file);
    if (!library)
        return pl_fail(err, "cannot load the plug-in: %s", dlerror());
    int32_t before = operation_count;
    if (add_table(dlsym(library, "pleat_plugin"), err))
        return true;
    operation_count = before;
    dlclose(library);
    return pl_fail_in(err, "cannot load the plug-in %s", path);
}

static pleat_attribute attribute_of(pl_compiler *c, pl_term keyword)
{
    if (!pl_is_number(keyword->item[0]))
        pl_reject(c, "the attribute '%.*s' must be a constant number", PL_STR_ARG(keyword->text));
    return (pleat_attribute){pl_str_copy(&c->registry->state->storage, keyword->text).at, keyword->item[0]->number};
}

static void describe_arguments(pl_compiler *c, pl_plugin_call *plugin, const pl_term *arguments, int32_t count,
                               pl_ref *refs)
{
    pleat_call *call = &plugin->call;
    pleat_attribute *attributes = pl_take(&c->registry->state->storage, pleat_attribute, count);
    call->attributes = attributes;
    for (int i = 0; i < count; i++) {
        if (arguments[i]->kind == PL_TERM_KEYWORD) {
            attributes[call->attribute_count++] = attribute_of(c, arguments[i]);
            continue;
        }
        if (call->input_count == PLEAT_MAX_TENSORS)
            pl_reject(c, "%s can take at most %d tensors", plugin->operation->name, PLEAT_MAX_TENSORS);
        pl_term tensor = pl_as_tensor(c, arguments[i]);
        if (pl_size(tensor) <= 0)
            pl_reject(c, "%s is a plug-in's, and takes only fixed shapes that hold numbers, not %s",
                      plugin->operation->name, pl_show(c, tensor));
        refs[call->input_count] = tensor->ref;
        pleat_tensor *input = &call->inputs[call->input_count++];
        input->rank = pl_rank(tensor);
        memcpy(input->dim, tensor->axes.shape.dim, sizeof input->dim);
    }
}

static pl_axes output_axes(pl_compiler *c, const char *name, const pleat_tensor *output)
{
    pl_axes axes = {0};
    if (output->rank < 0 || output->rank > PLEAT_MAX_RANK)
        pl_reject(c, "the shape rule of %s gave an output %d axes", name, output->rank);
    for (int i = 0; i < output->rank; i++) {
        if (output->dim[i] < 1)
            pl_reject(c, "the shape rule of %s gave an output the size %lld", name, (long long)output->dim[i]);
        pl_axes_insert(c, &axes, i, output->dim[i], -1);
    }
    pl_axes_size(c, &axes);
    return axes;
}

pl_term pl_call_plugin(pl_compiler *c, const pleat_operation *operation, const pl_term *arguments, int32_t count)
{
    pl_plugin_call plugin = {.operation = operation};
    pl_ref refs[PLEAT_MAX_TENSORS];
    describe_arguments(c, &plugin, arguments, count, refs);
    const char *complaint = operation->shape(&plugin.call);
    if (complaint)
        pl_reject(c, "%s: %s", operation->name, complaint);
    int outputs = plugin.call.output_count;
    if (outputs < 1 || outputs > PLEAT_MAX_TENSORS)
        pl_reject(c, "the shape rule of %s gave %d outputs", operation->name, outputs);
    pl_axes axes[PLEAT_MAX_TENSORS];
    for (int i = 0; i < outputs; i++)
        axes[i] = output_axes(c, operation->name, &plugin.call.outputs[i]);
    pl_ref all = pl_ir_plugin(c->program, &plugin, refs);
    pl_term *results = pl_take(&c->arena, pl_term, outputs);
    int64_t offset = 0;
    for (int i = 0; i < outputs; i++) {
        int64_t size = pl_shape_size(&axes[i].shape);
        results[i] = pl_term_tensor(c, pl_ir_slice(c->program, all, offset, size), &axes[i]);
        offset += size;
    }
    return outputs == 1 ? results[0] : pl_term_group(c, PL_TERM_TUPLE, results, outputs);
}
