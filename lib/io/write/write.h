/* Writes predictions in the formats that scoring tools read. A prediction is a list of values. */
#ifndef PL_WRITE_H
#define PL_WRITE_H

#include "base/value.h"

typedef struct {
    pl_str column; /* that it fills, in CoNLL-U */
    pl_str name;
    pl_value values;
} pl_prediction;

/* One line: the words and numbers of each prediction between spaces, and the predictions between tabs. */
void pl_write_line(pl_bytes *out, const pl_prediction *predictions, size_t count, pl_arena *arena);
/* A sentence, and a blank line. `source` is as the reader gives it; if it is NULL, a prediction must fill `form`. */
bool pl_write_conllu(pl_bytes *out, const pl_value *source, const pl_prediction *predictions, size_t count,
                     pl_arena *arena, pl_error *err);
/* A line for each tree among the values. Or they are labels for the tree `source`, which they replace there. */
bool pl_write_trees(pl_bytes *out, const pl_value *source, const pl_prediction *prediction, pl_arena *arena,
                    pl_error *err);

/* For the writers: a list of the strings, numbers and constants in a value, at any depth. */
pl_value pl_flatten(pl_value value, pl_arena *arena);
/* For the writers: a string, with its tabs and line ends escaped, or else JSON. */
void pl_put_cell(pl_bytes *out, pl_value value);

#endif
