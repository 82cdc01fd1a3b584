/* The HTML report's pictures, as inline SVG. Their size is bounded, whatever the data's. */
#ifndef PROFILE_CHARTS_H
#define PROFILE_CHARTS_H

#include "cli/html.h"
#include "run/profile/profile.h"

void put_cell_legend(pl_bytes *out, const pl_profile *profile);
void put_timeline(pl_bytes *out, const pl_profile *profile);
void put_sharing(pl_bytes *out, const pl_profile *profile);
void put_sweep_curves(pl_bytes *out, const pl_profile *profile);

#endif
