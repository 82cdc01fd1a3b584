/* The gradients of the numbers in the examples, field by field. */
#ifndef PL_INPUT_GRADS_H
#define PL_INPUT_GRADS_H

#include "run/session.h"

typedef struct {
    int64_t id;
    int32_t field, count;
    size_t first; /* of its floats */
} pl_field_run;

typedef struct {
    int32_t width; /* of its rows; 0 for lone numbers, and where the rows differ */
    bool reached;  /* by a cell, as floats */
} pl_field_total;

typedef struct {
    double gradient;
    bool reached;
} pl_derived_number;

/* An example of the batch at hand. */
typedef struct {
    size_t first_run, end_run;
    int64_t inputs;
    PL_VEC(pl_derived_number) derived; /* up to the last that has been reached; see pl_slope */
} pl_example_numbers;

/* All zeros is empty. */
typedef struct {
    pl_names names;
    PL_VEC(pl_field_total) fields;
    PL_VEC(pl_field_run) runs;
    PL_VEC(float) floats;
    PL_VEC(pl_example_numbers) examples; /* none between batches */
    size_t batch_slopes;                 /* that have been counted */
    int64_t claimed, present;            /* numbers that the traces speak of, and items that they hold */
} pl_input_grads;

/* By slot: it holds numbers that a call takes as floats, and not as an index. The caller frees it. */
bool *pl_slots_taken_as_floats(const pl_graph *graph);

/* Call it after each stretch's backward pass. */
bool pl_input_grads_add(pl_input_grads *grads, const pl_session *session, pl_error *err);
/* As the WHOLE columns input_grads/FIELD, in the order of the examples' ids. */
void pl_input_grads_write(pl_input_grads *grads, pl_table *table);
void pl_input_grads_free(pl_input_grads *grads);

#endif
