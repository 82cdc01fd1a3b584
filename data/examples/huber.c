/* An example plug-in: huber(x, y, delta=1), the Huber loss of each element. See pleat-plugin(3).
 *
 *     cc -shared -fPIC -O2 -I lib/include data/examples/huber.c -o huber.so */
#include <pleat_plugin.h>

#include <math.h>
#include <string.h>

static float delta_of(const pleat_call *call)
{
    return call->attribute_count ? (float)call->attributes[0].value : 1;
}

static size_t element_count(const pleat_call *call)
{
    size_t count = call->rows;
    for (int axis = 0; axis < call->inputs[0].rank; axis++)
        count *= (size_t)call->inputs[0].dim[axis];
    return count;
}

static float clamp(float x, float limit)
{
    return x < -limit ? -limit : x > limit ? limit : x;
}

static const char *huber_shape(pleat_call *call)
{
    const pleat_tensor *x = &call->inputs[0];
    const pleat_tensor *y = &call->inputs[1];
    if (call->input_count != 2 || x->rank != y->rank || memcmp(x->dim, y->dim, (size_t)x->rank * sizeof *x->dim) != 0)
        return "it takes two tensors of one shape";
    if (call->attribute_count > 1 || (call->attribute_count && strcmp(call->attributes[0].name, "delta") != 0))
        return "its only attribute is delta";
    if (!(delta_of(call) > 0))
        return "delta must be positive";
    call->output_count = 1;
    call->outputs[0] = *x;
    return NULL;
}

static const char *huber_forward(const pleat_call *call)
{
    float delta = delta_of(call);
    for (size_t i = 0, count = element_count(call); i < count; i++) {
        float error = call->inputs[0].values[i] - call->inputs[1].values[i];
        if (!isfinite(error))
            return "an input is not finite";
        float slope = clamp(error, delta);
        call->outputs[0].values[i] = slope * (error - slope / 2);
    }
    return NULL;
}

static const char *huber_backward(const pleat_call *call)
{
    float delta = delta_of(call);
    for (size_t i = 0, count = element_count(call); i < count; i++) {
        float slope = clamp(call->inputs[0].values[i] - call->inputs[1].values[i], delta);
        call->inputs[0].gradient[i] = slope * call->outputs[0].gradient[i];
        call->inputs[1].gradient[i] = -slope * call->outputs[0].gradient[i];
    }
    return NULL;
}

static const pleat_operation operations[] = {{"huber", huber_shape, huber_forward, huber_backward}};

const pleat_plugin_table pleat_plugin = {PLEAT_PLUGIN_VERSION, 1, operations};
