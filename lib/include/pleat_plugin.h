/* Adds operations to Pleat's model language from C. See pleat-plugin(3).
 *
 * A plug-in is a shared object that defines `pleat_plugin`. Tools load it only through --plugin FILE.
 * A model calls an operation by name, with tensors first and then numbers by name: `huber(x, y, delta=0.5)`. */
#ifndef PLEAT_PLUGIN_H
#define PLEAT_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { PLEAT_PLUGIN_VERSION = 1, PLEAT_MAX_RANK = 4, PLEAT_MAX_TENSORS = 8 };

typedef struct {
    int rank;
    int64_t dim[PLEAT_MAX_RANK]; /* of one row */
    float *values;               /* `rows` rows, end to end; NULL in the shape rule */
    float *gradient;             /* likewise, in `backward` only */
} pleat_tensor;

typedef struct {
    const char *name;
    double value;
} pleat_attribute;

typedef struct {
    size_t rows; /* calls in this batch */
    int input_count, output_count, attribute_count;
    pleat_tensor inputs[PLEAT_MAX_TENSORS], outputs[PLEAT_MAX_TENSORS];
    const pleat_attribute *attributes;
} pleat_call;

/* Each function returns NULL, or a message that stays valid until it is next called. A row's results must depend on
 * that row alone. */
typedef struct {
    const char *name;
    const char *(*shape)(pleat_call *call);          /* checks the inputs; sets output_count and the outputs' sizes */
    const char *(*forward)(const pleat_call *call);  /* fills the outputs' values */
    const char *(*backward)(const pleat_call *call); /* fills the inputs' gradients, which start at zero; may be NULL */
} pleat_operation;

typedef struct {
    int version; /* PLEAT_PLUGIN_VERSION */
    int operation_count;
    const pleat_operation *operations;
} pleat_plugin_table;

extern __attribute__((visibility("default"))) const pleat_plugin_table pleat_plugin;

#ifdef __cplusplus
}
#endif
#endif
