/* Where prepared examples go. They gather in a frame or a text, which is sent when it is large or the input is idle. */
#ifndef PL_SINK_H
#define PL_SINK_H

#include "base/output.h"
#include "prepare/prepare.h"
#include "prepare/stats.h"
#include "store/stream.h"

typedef struct {
    pl_prepare_product product;
    pl_table_writer *writer; /* for traces */
    pl_table frame;
    pl_output_file *file; /* for the other products */
    pl_bytes text;
    pl_stats *stats; /* for statistics */
} pl_sink;

/* Borrows the model, which only traces need. The sink starts as all zeros, and is freed whatever happens. */
bool pl_sink_open(pl_sink *sink, const pl_prepare_options *options, const pl_model *model, pl_error *err);
/* Takes a pl_sink, so that it can be a reader's idle hook. */
bool pl_sink_flush(void *context, pl_error *err);
bool pl_sink_flush_if_large(pl_sink *sink, pl_error *err);
bool pl_sink_finish(pl_sink *sink, pl_error *err);
void pl_sink_free(pl_sink *sink);

#endif
