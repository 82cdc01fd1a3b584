/* The forms of `inspect --cell` other than text. `params` has the parameters' names. */
#ifndef INSPECT_STAGES_H
#define INSPECT_STAGES_H

#include "inspect/inspect.h"
#include "model/ir/kernel.h"

void inspect_put_stages_json(pl_bytes *out, const pl_kernel *kernel, const char *const *params);
void inspect_put_stages_dot(pl_bytes *out, const pl_kernel *kernel, const char *const *params);

#endif
