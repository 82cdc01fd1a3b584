/* The HTML report's pictures, as inline SVG. Their size is bounded, whatever the data's. */
#ifndef PROFILE_CHARTS_H
#define PROFILE_CHARTS_H

#include "run/profile/profile.h"

/* The style sheet's classes c0, c1 and so on set the current colour. */
enum { CHART_COLOURS = 10 };

void put_escaped(pl_bytes *out, const char *text);
void put_cell_legend(pl_bytes *out, const pl_profile *profile);
void put_timeline(pl_bytes *out, const pl_profile *profile);
void put_sharing(pl_bytes *out, const pl_profile *profile);
void put_sweep_curves(pl_bytes *out, const pl_profile *profile);

#endif
