/* Moves weights between vocabularies that number their words differently. */
#ifndef PL_ROWS_H
#define PL_ROWS_H

#include "model/exchange/mapping.h"
#include "model/weights/checkpoint.h"

/* Copies a tensor into a parameter of the same rank. Along each axis, place i goes to `places[axis][i]`, or nowhere if
 * that is -1; an axis whose list is NULL keeps its places. */
void pl_scatter(const pl_tensor *from, const int32_t *const places[PL_MAX_RANK], const pl_shape *shape, float *weights);

/* Appends those words that a vocabulary lacks. Their weights are drawn as a new checkpoint's would be, and the moments
 * become zero. The checkpoint gets a new model, so pointers into the old one do not last. */
bool pl_checkpoint_add_words(pl_checkpoint *checkpoint, int32_t vocab, const pl_names *words, uint64_t seed,
                             pl_error *err);

#endif
