/* Makes the product of single examples. Each thread has a maker of its own. */
#ifndef PL_MAKER_H
#define PL_MAKER_H

#include "batch/prepare/destination.h"
#include "batch/prepare/walk.h"

typedef struct {
    const pl_prepare_options *options;
    pl_destination *destination;
    pl_model *blank_model; /* gives a filter somewhere to run when there is no model */
    pl_lone_walk walk;
    int32_t filter;
    pl_arena parsed;
    pl_bytes packed, kept;

    pl_trace_writer *writer;
    pl_table traces; /* made, and not handed over yet */
    pl_bytes text;   /* likewise */
} pl_maker;

/* The maker starts as all zeros, must not move, and is freed whatever happens. The destination may be opened later. */
bool pl_maker_open(pl_maker *maker, const pl_prepare_options *options, pl_destination *destination, pl_error *err);
/* These two are false if the example is bad. Only statistics go straight to the destination. */
bool pl_maker_filter(pl_maker *maker, const pl_example *example, bool *wanted, pl_error *err);
bool pl_maker_add(pl_maker *maker, pl_example example, int64_t id, pl_error *err);
bool pl_maker_is_full(const pl_maker *maker);
/* Moves what has been made to the destination, whose frames end where they would if the examples came one by one. */
bool pl_maker_hand_over(pl_maker *maker, pl_error *err);
void pl_maker_free(pl_maker *maker);

#endif
