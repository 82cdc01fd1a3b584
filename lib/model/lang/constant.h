/* Works out expressions whose values are known when a model loads: numbers, strings and lists of them. Names are the
 * model's constants and the sizes of its vocabularies. Arithmetic is Python's, in double precision. */
#ifndef PL_CONSTANT_H
#define PL_CONSTANT_H

#include "model/lang/model.h"

/* Failures come with their place in the source. New strings and lists live in `arena`. */
bool pl_constant_value(const pl_model *model, const pl_node *node, pl_arena *arena, pl_value *value, pl_error *err);
bool pl_constant_number(const pl_model *model, const pl_node *node, double *number, pl_error *err);
/* With further names, whose values come from a run. So infinity and NaN are no errors. */
bool pl_constant_formula(const pl_model *model, const pl_node *node, const pl_constant *locals, size_t count,
                         double *number, pl_error *err);
/* A whole number, at least 1. */
bool pl_constant_size(const pl_model *model, const pl_node *node, int64_t *size, pl_error *err);
/* Takes a LIST of sizes. Their product fits an int64_t with room to count bytes. */
bool pl_constant_shape(const pl_model *model, const pl_node *sizes, pl_shape *shape, pl_error *err);
/* Whole numbers are exact for as long as they fit in 64 bits, as ids and hashes need. The second works a finite
 * `result` out again, where a double may have rounded it. */
pl_value pl_written_number(const pl_node *node);
bool pl_make_exact(pl_str op, pl_value left, pl_value right, pl_value *result, pl_error *err);

bool pl_constant_equal(pl_value a, pl_value b);

/* Applies an arithmetic or comparing operator. False for any other. */
bool pl_constant_binary(pl_str op, double a, double b, double *value);

#endif
