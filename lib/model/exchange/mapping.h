/* Expressions that make a parameter out of a file's tensors:
 *
 *     sum  = term { "+" term }
 *     term = NAME | FUNCTION "(" sum { "," sum } ")" | "gates(" sum "," LETTERS "," LETTERS ")"
 *          | "reshape(" sum { "," SIZE } ")"
 *
 * A NAME is a tensor's path, or an end of it, after a slash or a dot, that no other has. It may stand between double
 * quotes. */
#ifndef PL_MAPPING_H
#define PL_MAPPING_H

#include "io/store/table.h"

typedef struct {
    pl_shape shape;
    const float *values;
} pl_tensor;

typedef struct {
    pl_table table; /* those that were read */
    pl_names names; /* of all in the file, for messages */
} pl_tensor_file;

/* How well a NAME fits a tensor's path, from worst to best. */
typedef enum {
    PL_NAME_DIFFERS,
    PL_NAME_AFTER_DOT,
    PL_NAME_AFTER_SLASH,
    PL_NAME_WRAPPED, /* all of it, but for parts such as "_orig_mod." */
    PL_NAME_EXACT,
} pl_name_match;
pl_name_match pl_match_name(const char *path, pl_str name);
/* Whether a NAME in the expression may mean this path. */
bool pl_mapping_mentions(const char *expression, const char *path);

/* The column of that NAME, or NULL and an error. */
const pl_column *pl_tensor_file_find(const pl_tensor_file *file, pl_str name, pl_error *err);
/* Adds a few of the file's names to the message in `err`. Always false. */
bool pl_tensor_file_list(const pl_tensor_file *file, pl_error *err);

/* The results live in `arena`, or borrow from the file. */
bool pl_tensor_of_column(const pl_column *column, pl_arena *arena, pl_tensor *tensor, pl_error *err);
bool pl_mapping_evaluate(const char *expression, const pl_tensor_file *file, pl_arena *arena, pl_tensor *tensor,
                         pl_error *err);

#endif
