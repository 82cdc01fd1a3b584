/* Reads the rows of one dataset, whoever wrote it. */
#ifndef PL_DATASET_H
#define PL_DATASET_H

#include "io/store/container.h"

typedef struct {
    pl_container *container;
    char *path;
    hid_t id, type;
    char *member;   /* of a compound type, which is read as if it were the dataset; or NULL */
    bool usable;    /* it holds numbers or strings, in a rank that a column can have */
    bool nested;    /* it is not usable, but each row is a list: of numbers with a length of its own, or of strings */
    pl_dtype dtype; /* F32, F64, I64 or TEXT, as suits the values */
    pl_shape row;
    bool scalar;
    size_t rows;
    size_t row_bytes; /* as stored */

    size_t chunk_rows; /* if its chunks are whole rows with a checksum and no other filter; else 0 */
    pl_bytes chunk;    /* the last of those that was read, if it is not empty */
    size_t chunk_first;
} pl_dataset;

/* Takes over `id`. `member` is the place of one in a compound type, or -1. Refuses data that is kept outside the file.
 * The least room that the declared values could take in a file is taken from `*room`, and it is an error if there is
 * not enough. */
bool pl_dataset_open(pl_dataset *dataset, pl_container *container, const char *path, hid_t id, int member, double *room,
                     pl_error *err);
/* A value that `dtype` cannot hold is an error. */
bool pl_dataset_numbers(pl_dataset *dataset, size_t first, size_t count, pl_dtype dtype, void *out, pl_error *err);
/* Appends rows to a column of any type. */
bool pl_dataset_append(pl_dataset *dataset, size_t first, size_t count, pl_column *column, pl_error *err);
/* Appends rows of a nested dataset to a RAGGED column, as examples. */
bool pl_dataset_append_lists(pl_dataset *dataset, size_t first, size_t count, pl_column *column, pl_error *err);
/* The stored bytes of a contiguous dataset, where they lie in its container's image. */
bool pl_dataset_in_image(const pl_dataset *dataset, pl_str *bytes, pl_error *err);
void pl_dataset_close(pl_dataset *dataset);

/* How HDF5 hands over strings of some type. */
typedef struct {
    size_t width;
    bool variable, space_padded;
} pl_string_form;

pl_string_form pl_string_form_of(hid_t type);
pl_str pl_stored_string(pl_string_form form, const void *stored);
void pl_stored_strings_free(pl_string_form form, void *stored, size_t count);

#endif
