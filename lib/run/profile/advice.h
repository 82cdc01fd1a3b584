/* The changes that would help most, drawn from a profile's figures. */
#ifndef PL_ADVICE_H
#define PL_ADVICE_H

#include "run/profile/profile.h"

enum { PL_BATCH_GROWTH = 4 }; /* the larger batch that is always tried */

/* The size of that batch, which the sample limits. */
static inline int64_t pl_larger_batch(const pl_profile *profile)
{
    return PL_MIN(PL_BATCH_GROWTH * profile->largest_batch, profile->sampled);
}

/* Fills `profile->advice` with one or two sentences, the better first. */
void pl_advise(pl_profile *profile);

#endif
