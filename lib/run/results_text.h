/* Results as predictions in text: lines, CoNLL-U or bracketed trees. */
#ifndef PL_RESULTS_TEXT_H
#define PL_RESULTS_TEXT_H

#include "run/results.h"

typedef struct pl_text_writer pl_text_writer;

/* `format` is text, conllu or trees. `outputs` is [COLUMN=]NAME,... of outputs or kept fields, or NULL for those that
 * suit the format. It borrows that and the model. Threads may share the writer. */
pl_text_writer *pl_text_writer_new(const pl_model *model, const char *format, const char *outputs, pl_error *err);
bool pl_results_put_text(pl_bytes *out, const pl_text_writer *writer, pl_results *results, const pl_trace_info *infos,
                         pl_error *err);
void pl_text_writer_free(pl_text_writer *writer);

/* The rows that an example gave to an output, as a JSON array. The results are sorted. */
bool pl_result_rows_put(pl_bytes *out, const pl_results *results, size_t example, size_t output, pl_error *err);

#endif
