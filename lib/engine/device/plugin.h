/* Calls a plug-in's operation, which runs on the host and wants each tensor's rows end to end. */
#ifndef PL_DEVICE_PLUGIN_H
#define PL_DEVICE_PLUGIN_H

#include "model/ir/program.h"

/* Copies `size` floats at `offset` in each row of a value to `flat`, or from it if `inward`. */
typedef void pl_plugin_exchange(void *context, pl_ref ref, int64_t offset, int64_t size, float *flat, bool inward);

/* Runs a PLUGIN or an UNPLUG. */
bool pl_plugin_run(const pl_program *program, pl_ref ref, size_t rows, pl_plugin_exchange *exchange, void *context,
                   pl_error *err);

#endif
