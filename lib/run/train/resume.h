/* What the training loop stores in a checkpoint, so that a later run goes on as this one would have. */
#ifndef PL_TRAIN_MEMORY_H
#define PL_TRAIN_MEMORY_H

#include "model/weights/checkpoint.h"
#include "run/journal.h"

/* All that decides which batches an epoch has. */
typedef struct {
    int64_t seed, batch, max_calls, examples;
    bool shuffle, by_length;
} pl_train_order;

typedef struct {
    pl_train_order order;
    char *monitor; /* what `best` is a value of, or NULL */
    double best;
    int64_t epochs_since_best;
    pl_journal journal; /* of a batch that was interrupted */
} pl_train_memory;

/* A checkpoint that has not been trained gives the defaults. */
bool pl_train_memory_read(pl_train_memory *memory, const pl_checkpoint *checkpoint, pl_error *err);
void pl_train_memory_write(const pl_train_memory *memory, pl_checkpoint *checkpoint);
void pl_train_memory_free(pl_train_memory *memory);

#endif
