/* Runs batches forward, and writes what they give. */
#ifndef PL_FORWARD_H
#define PL_FORWARD_H

#include "run/results_text.h"
#include "run/session.h"

typedef enum { PL_WRITE_RESULTS, PL_WRITE_TAPE, PL_WRITE_JSON, PL_WRITE_SUMMARY, PL_WRITE_TEXT } pl_forward_form;

/* Told of the examples done after each batch. */
typedef void pl_progress(void *context, int64_t examples);

/* The session must gather outputs, unless the form is a summary. `predictions` is for PL_WRITE_TEXT. */
bool pl_run_forward(pl_session *session, pl_batches *batches, pl_forward_form form, const pl_text_writer *predictions,
                    const char *path, pl_progress *progress, void *context, pl_error *err);

#endif
