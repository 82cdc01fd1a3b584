/* The safetensors format. Vocabularies travel in its metadata, as JSON lists under the keys "vocab/NAME". */
#ifndef PL_SAFETENSORS_H
#define PL_SAFETENSORS_H

#include "base/output.h"
#include "model/weights/checkpoint.h"

/* Whether a file that starts with these bytes may be one. */
bool pl_safetensors_starts(pl_str start);
/* As pl_hdf5_read, for a regular file. */
bool pl_safetensors_read(const char *path, bool (*wanted)(const char *name, void *context), void *context,
                         pl_table *table, pl_error *err);
bool pl_safetensors_write(pl_output_file *output, const pl_checkpoint *checkpoint, pl_error *err);

#endif
