/* Moves weights between vocabularies that number their words differently, and between versions of a model. */
#ifndef PL_ROWS_H
#define PL_ROWS_H

#include "model/exchange/mapping.h"
#include "model/weights/checkpoint.h"

/* Copies a tensor into a parameter of the same rank. Along each axis, place i comes from `sources[axis][i]`, or stays
 * as it is if that is -1; an axis whose list is NULL has the same size in both. */
void pl_gather(const pl_tensor *from, const int32_t *const sources[PL_MAX_RANK], const pl_shape *shape, float *weights);

/* Fills `sources` with the row that `theirs` has for each of `ours`, or else with `otherwise`. Returns how many it has.
 */
int64_t pl_match_words(const pl_names *ours, const pl_names *theirs, int32_t otherwise, pl_ints *sources);

/* Gives a parameter the weights, and any moments, of the one that has its name in `old`, matching words. Words that
 * `old` lacks keep their weights or, with `as_unknown`, get those of its <unk>. False if there is no such parameter, or
 * if the shapes differ other than by words. */
bool pl_carry_param(const pl_checkpoint *old, pl_checkpoint *checkpoint, const pl_param *param, bool as_unknown);

/* Appends those words that a vocabulary lacks. Their weights are drawn as a new checkpoint's would be, and the moments
 * become zero. The checkpoint gets a new model, so pointers into the old one do not last. */
bool pl_checkpoint_add_words(pl_checkpoint *checkpoint, int32_t vocab, const pl_names *words, uint64_t seed,
                             pl_error *err);

#endif
