/* The views of `inspect`. Each reads its input to the end, so that damage anywhere in it is an error. */
#ifndef INSPECT_H
#define INSPECT_H

#include "base/output.h"
#include "io/store/stream.h"
#include "model/lang/model.h"

typedef enum { INSPECT_TEXT, INSPECT_JSON, INSPECT_DOT } inspect_form;

/* One input, and where its text goes. */
typedef struct {
    pl_table_reader *reader;
    const char *kind;
    inspect_form form;
    pl_output_file *output;
    pl_bytes text; /* not written yet */
} inspection;

bool inspect_holds_calls(const inspection *in); /* traces, plans or a tape */
pl_model *inspect_load_model(const inspection *in, pl_error *err);
/* Writes the text if there is much of it. */
bool inspect_spill(inspection *in, pl_error *err);
/* Gives each frame to `visit`, and writes the text before it waits for a live pipe. */
typedef bool inspect_visit(inspection *in, const pl_table *frame, void *context, pl_error *err);
bool inspect_frames(inspection *in, inspect_visit *visit, void *context, pl_error *err);
/* A pl_place_rows that keeps only the WHOLE columns whose names start with `prefix`, or none if it is NULL. */
void *inspect_keep_prefix(const pl_column *column, void *prefix);
/* An example's number in an EACH column of I64, or -1 if there is no such column. */
int64_t inspect_number(const pl_table *table, const char *name, size_t example);
/* Puts the input's name before the message. Always false. */
bool inspect_blame(const inspection *in, pl_error *err);

bool inspect_summary(inspection *in, pl_error *err);
bool inspect_source(inspection *in, pl_error *err);
bool inspect_tensor(inspection *in, const char *name, pl_error *err);
bool inspect_cell(inspection *in, const char *name, pl_error *err);

enum { INSPECT_ALL = -1, INSPECT_FIRST = -2 }; /* in place of an example's id */
/* `shown` counts the examples that have been shown. */
bool inspect_is_wanted(const pl_table *frame, size_t example, int64_t id, int64_t shown);
bool inspect_check_found(const inspection *in, int64_t id, int64_t shown, pl_error *err);
bool inspect_results(inspection *in, int64_t id, pl_error *err);
bool inspect_traces(inspection *in, int64_t id, pl_error *err);
/* Runs the example, and shows its calls with their results. */
bool inspect_values(inspection *in, int64_t id, const char *checkpoint_path, pl_error *err);
/* Traces are cut into batches of `size`, and scheduled. */
bool inspect_batch(inspection *in, int64_t number, int64_t size, pl_error *err);

void inspect_put_member(pl_bytes *out, const char *name, const char *text); /* of an open JSON object */
/* Rows of a column as a JSON array, or one row as a JSON value. */
void inspect_put_rows(pl_bytes *out, const pl_column *column, size_t first, size_t end);
void inspect_put_row(pl_bytes *out, const pl_column *column, size_t row);

#endif
