/* Where prepared examples go. They gather in a frame or a text, which is sent when it is large or the input is idle. */
#ifndef PL_OUTLET_H
#define PL_OUTLET_H

#include "base/output.h"
#include "batch/prepare/prepare.h"
#include "batch/prepare/stats.h"
#include "io/store/stream.h"

typedef struct {
    pl_prepare_product product;
    pl_table_writer *writer; /* for traces */
    pl_table frame;
    pl_output_file *file; /* for the other products */
    pl_bytes text;
    pl_stats *stats; /* for statistics */
} pl_outlet;

/* Borrows the model, which only traces need. The outlet starts as all zeros, and is freed whatever happens. */
bool pl_outlet_open(pl_outlet *outlet, const pl_prepare_options *options, const pl_model *model, pl_error *err);
/* Takes a pl_outlet, so that it can be a reader's idle hook. */
bool pl_outlet_flush(void *context, pl_error *err);
bool pl_outlet_flush_if_large(pl_outlet *outlet, pl_error *err);
bool pl_outlet_finish(pl_outlet *outlet, pl_error *err);
void pl_outlet_free(pl_outlet *outlet);

#endif
