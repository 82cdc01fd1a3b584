/* Where prepared examples go. They gather in a frame or a text, which is sent when it is large or the input is idle. */
#ifndef PL_DESTINATION_H
#define PL_DESTINATION_H

#include "base/output.h"
#include "batch/loader/skipped.h"
#include "batch/prepare/prepare.h"
#include "batch/prepare/stats.h"

typedef struct {
    pl_prepare_product product;
    pl_table_writer *writer; /* for traces */
    pl_table frame;
    pl_skipped_list skipped;
    int64_t written;
    pl_output_file *file; /* for the other products */
    pl_bytes text;
    pl_stats *stats; /* for statistics */
} pl_destination;

/* Borrows the model, which only traces need. The destination starts as all zeros, and is freed whatever happens. */
bool pl_destination_open(pl_destination *destination, const pl_prepare_options *options, const pl_model *model,
                         pl_error *err);
/* In its place after the traces so far. */
bool pl_destination_skip(pl_destination *destination, int64_t id, const char *cause, pl_error *err);
/* Takes a pl_destination, so that it can be a reader's idle hook. */
bool pl_destination_flush(void *context, pl_error *err);
bool pl_destination_flush_if_large(pl_destination *destination, pl_error *err);
bool pl_destination_finish(pl_destination *destination, pl_error *err);
void pl_destination_free(pl_destination *destination);

#endif
