/* The gradients of the numbers in the examples, field by field. */
#ifndef PL_INPUT_GRADS_H
#define PL_INPUT_GRADS_H

#include "engine/engine.h"

typedef struct {
    int64_t id;
    int32_t field, count;
    size_t first; /* of its floats */
} pl_field_run;

typedef struct {
    int32_t width; /* of its rows; 0 for lone numbers, and where the rows differ */
    bool reached;  /* by a gradient */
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

/* Fills `numbers` with the graph's, as they are to first order once the examples' own have changed by `moves`.
 * `moves` is laid out as the `floats` of a pl_input_grads that has seen only this batch. */
void pl_inputs_move(const pl_graph *graph, const double *moves, double *numbers);

/* Makes room in `floats` for the batch. Gathering does so too. */
bool pl_input_grads_begin(pl_input_grads *grads, const pl_graph *graph, pl_error *err);
/* Call it after each stretch's backward pass. */
bool pl_input_grads_gather(pl_input_grads *grads, const pl_graph *graph, pl_engine *engine, bool ends_batch,
                           pl_error *err);
/* As the WHOLE columns input_grads/FIELD, in the order of the examples' ids. */
void pl_input_grads_write(pl_input_grads *grads, pl_table *table);
void pl_input_grads_free(pl_input_grads *grads);

#endif
