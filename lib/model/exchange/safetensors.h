/* The safetensors format. Vocabularies travel in its metadata, as JSON lists under the keys "vocab/NAME". */
#ifndef PL_SAFETENSORS_H
#define PL_SAFETENSORS_H

#include "base/output.h"
#include "base/value.h"
#include "model/weights/checkpoint.h"

typedef PL_VEC(const char *) pl_paths;

/* Whether a file that starts with these bytes may be one. */
bool pl_safetensors_starts(pl_str start);
/* Appends the files that an index of shards names, or those of a model's folder, or else `path` itself. */
bool pl_safetensors_list(const char *path, pl_arena *arena, pl_paths *paths, pl_error *err);

typedef struct {
    const char *path;
    int fd;
    int64_t data_start, data_bytes;
    pl_value header; /* a record, with a field for each tensor */
    pl_arena storage;
} pl_safetensors;

#define PL_SAFETENSORS_METADATA "__metadata__" /* the one field that is no tensor */

/* Borrows `path`, a regular file. It must be closed whatever happens. */
bool pl_safetensors_open(pl_safetensors *file, const char *path, pl_error *err);
void pl_safetensors_close(pl_safetensors *file);
/* These take the number of a field of the header. Numbers of any type become floats. */
bool pl_safetensors_shape(const pl_safetensors *file, uint32_t tensor, pl_shape *shape, pl_error *err);
bool pl_safetensors_load(const pl_safetensors *file, uint32_t tensor, float *values, pl_error *err);

/* As pl_hdf5_read. */
bool pl_safetensors_read(const char *path, bool (*wanted)(const char *name, void *context), void *context,
                         pl_table *table, pl_error *err);

typedef struct {
    const char *name;
    pl_shape shape;
    const float *values;
} pl_named_tensor;

/* The vocabularies are those of `model`, which may be NULL. */
bool pl_safetensors_write(pl_output_file *output, const pl_named_tensor *tensors, size_t count, const pl_model *model,
                          pl_error *err);

#endif
