/* Several inputs from one model as one run of frames, which may be read again in another order. */
#ifndef PL_INPUTS_H
#define PL_INPUTS_H

#include "batch/loader/skipped.h"
#include "model/lang/source.h"

typedef struct {
    pl_table_reader *reader;
    int64_t first, count;
} pl_input_block;

/* All zeros is closed. */
typedef struct {
    PL_VEC(pl_table_reader *) readers;
    pl_source source;
    bool taped;                /* all are tapes */
    bool batched;              /* none is mere traces */
    size_t next;               /* the reader, or after a survey the block, to be read next */
    int64_t read, read_before; /* examples so far, and those of the earlier readers */
    pl_skipped_list *skipped;  /* the caller's, which gets what the inputs tell of; or NULL */
    bool surveyed;
    PL_VEC(pl_input_block) blocks;
    pl_longs order;        /* of the blocks in this pass */
    uint64_t hash;         /* of the examples, if the survey was asked for it */
    int64_t largest_batch; /* that the survey found marked */
} pl_inputs;

bool pl_inputs_open(pl_inputs *inputs, const char *const *paths, size_t count, const char *kinds, pl_error *err);
/* Reads everything once, so that it can be read again. If it fits in `memory` bytes it is left in `all`, and `*fits` is
 * set; else `all` is left empty. */
bool pl_inputs_survey(pl_inputs *inputs, size_t memory, bool hash, pl_table *all, bool *fits, pl_error *err);
/* After a survey: starts again, with the blocks in order or shuffled by `key`. */
void pl_inputs_restart(pl_inputs *inputs, bool shuffle, uint64_t key);
/* Replaces `frame` by the next one, which may be empty, and sets `*ended` if no other follows. */
bool pl_inputs_read(pl_inputs *inputs, pl_table *frame, bool *ended, pl_error *err);
bool pl_inputs_wait(pl_inputs *inputs, double seconds); /* whether there is something to read by then */
int64_t pl_inputs_examples(const pl_inputs *inputs);    /* -1 if not known */
void pl_inputs_close(pl_inputs *inputs);

#endif
