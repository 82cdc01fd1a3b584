/* A plug-in for tests/plugins.bats: bounds(x) gives a vector's least and greatest elements, and has no gradient. */
#include <pleat_plugin.h>

#ifndef VERSION
#define VERSION PLEAT_PLUGIN_VERSION
#endif
#ifndef NAME
#define NAME "bounds"
#endif

static const char *shape(pleat_call *call)
{
    call->output_count = 2;
    call->outputs[0].rank = call->outputs[1].rank = 0;
    return call->input_count == 1 && call->inputs[0].rank == 1 ? NULL : "it takes a vector";
}

static const char *forward(const pleat_call *call)
{
    const float *x = call->inputs[0].values;
    for (size_t row = 0; row < call->rows; row++) {
        float *least = &call->outputs[0].values[row];
        float *greatest = &call->outputs[1].values[row];
        *least = *greatest = *x;
        for (int64_t i = 0; i < call->inputs[0].dim[0]; i++, x++) {
            *least = *x < *least ? *x : *least;
            *greatest = *x > *greatest ? *x : *greatest;
        }
    }
    return NULL;
}

static const pleat_operation operations[] = {{NAME, shape, forward, NULL}};

const pleat_plugin_table pleat_plugin = {VERSION, 1, operations};
