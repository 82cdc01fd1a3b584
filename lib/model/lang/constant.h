/* Works out expressions over numbers that are known when a model loads. Arithmetic is Python's, in double precision. */
#ifndef PL_CONSTANT_H
#define PL_CONSTANT_H

#include "model/lang/model.h"

/* What names mean: first `locals` (a cell's `const` arguments, say), then the model's constants and the sizes of its
 * vocabularies. */
typedef struct {
    const pl_model *model;
    const pl_constant *locals;
    size_t local_count;
} pl_constant_scope;

/* Failures come with their place in the source. */
bool pl_constant_value(const pl_constant_scope *scope, const pl_node *node, double *value, pl_error *err);
/* A whole number, at least 1. */
bool pl_constant_size(const pl_constant_scope *scope, const pl_node *node, int64_t *size, pl_error *err);
/* Takes a LIST of sizes. Their product fits an int64_t with room to count bytes. */
bool pl_constant_shape(const pl_constant_scope *scope, const pl_node *sizes, pl_shape *shape, pl_error *err);

/* Applies an arithmetic or comparing operator. False for any other. */
bool pl_constant_binary(pl_str op, double a, double b, double *value);

#endif
