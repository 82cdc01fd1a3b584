/* Cuts traces into batches, or hands out the batches that plans and tapes already have. */
#ifndef PL_BATCHES_H
#define PL_BATCHES_H

#include "batch/loader/skipped.h"
#include "model/lang/source.h"

enum { PL_DEFAULT_BATCH = 64 };

typedef struct {
    int64_t size;      /* examples in a batch; 0 keeps the input's batches, or takes the default for traces */
    int64_t max_calls; /* if not 0, a batch also ends before it would pass this many calls, counted as rows; it needs no
                          `size` */
    bool by_length;    /* examples of like size go together */
    bool shuffle;
    uint64_t seed;
    bool repeated; /* more than one pass will be made, so a stream is spooled */
    size_t memory; /* bytes of examples to hold for shuffling and between passes; 0 for the default */
    bool hurried;  /* a batch from a live pipe also ends once its oldest example has waited `wait` seconds */
    double wait;
    bool passes_skipped; /* see pl_batches_take_skipped; not if `repeated` or reordered */
} pl_batch_options;

typedef struct pl_batches pl_batches;

/* Joins the inputs, which must come from one model. `kinds` is as for pl_table_reader_open. Memory is bounded: data too
 * large for it is shuffled by blocks, and then in a window. Plans keep their batches unless an option asks for others
 * or traces are among them. */
pl_batches *pl_batches_open(const char *const *paths, size_t count, const char *kinds, const pl_batch_options *options,
                            pl_error *err);
bool pl_batches_are_tapes(const pl_batches *batches);
/* The same for traces in memory, which it borrows. `source` is their model's as JSON, or NULL if nobody will ask. */
pl_batches *pl_batches_of_table(const pl_table *traces, const char *source, const pl_batch_options *options,
                                pl_error *err);
const pl_header *pl_batches_header(const pl_batches *batches); /* the first input's */
const pl_source *pl_batches_source(const pl_batches *batches);
const char *pl_batches_name(const pl_batches *batches);
int64_t pl_batches_examples(const pl_batches *batches); /* in one pass, or -1 if not known */
uint64_t pl_batches_hash(const pl_batches *batches);    /* of the examples, if they are `repeated` */

/* If the input is plans or tapes: sets the size, max_calls and by_length that they were cut by. Where they do not say,
 * the size is that of their largest batch, which is known only if they are `repeated`. */
bool pl_batches_planned(const pl_batches *batches, pl_batch_options *options);
/* Notes those settings in the header of what is written from these batches. */
void pl_batches_describe(const pl_batches *batches, pl_header *header);
/* For `repeated` batches: other settings, from the next rewind on. */
void pl_batches_recut(pl_batches *batches, const pl_batch_options *options);

/* Starts a pass. Its order depends only on the data, the options and `pass`. Pass 0 is started by opening. */
bool pl_batches_rewind(pl_batches *batches, int64_t pass, pl_error *err);
/* Replaces `batch` by the next one. Returns 1, 0 at the end of the pass, or -1. A complete batch never waits. */
int pl_batches_next(pl_batches *batches, pl_table *batch, pl_error *err);
/* The same for about a frame's worth of the batches that are at hand, whose sizes replace `sizes`. The table may borrow
 * from `batches` until the next call of any of these. */
int pl_batches_next_few(pl_batches *batches, pl_table *few, pl_longs *sizes, pl_error *err);
/* Moves to `list` the examples that earlier stages skipped, up to the end of the batches given so far. So that they
 * need not wait for a later example, a batch may be empty. */
void pl_batches_take_skipped(pl_batches *batches, pl_skipped_list *list);
/* Whether the next call would wait for a live pipe: the time to flush what has been written. */
bool pl_batches_idle(pl_batches *batches);
/* The column "steps" of the batch just given, or NULL if the input has none or was cut anew. */
const pl_column *pl_batches_steps(const pl_batches *batches, const pl_table *batch);
void pl_batches_free(pl_batches *batches);

/* Plans and tapes mark their batches with an EACH column "batch" (I64: the batch's number) and an EACH column
 * "batch_size" (I32), so that a reader knows when a batch is complete. The RAGGED column "steps" (I32) has each call's
 * step within its batch. This marks a table as batches of these sizes, or as one if `sizes` is NULL, in place of any
 * older marks. */
void pl_batch_mark(pl_table *table, int64_t first_number, const pl_longs *sizes);
/* Replaces "steps" by a column to which the caller appends a row for each call. NULL if there are no calls. */
pl_column *pl_batch_make_steps(pl_table *table);

#endif
