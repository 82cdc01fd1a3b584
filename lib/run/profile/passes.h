/* The two ways to fill a profile: from plans alone, and by running them. */
#ifndef PL_PROFILE_PASSES_H
#define PL_PROFILE_PASSES_H

#include "run/profile/profile.h"

bool pl_profile_count(pl_profile *profile, pl_batches *batches, const pl_profile_options *options, pl_error *err);
bool pl_profile_time(pl_profile *profile, pl_batches *batches, const pl_profile_options *options, pl_error *err);

#endif
