/* Runs batches forward, and writes what they give. */
#ifndef PL_FORWARD_H
#define PL_FORWARD_H

#include "run/results_text.h"
#include "run/session.h"

typedef enum { PL_WRITE_RESULTS, PL_WRITE_TAPE, PL_WRITE_JSON, PL_WRITE_SUMMARY, PL_WRITE_TEXT } pl_forward_form;

/* Told of the examples done after each batch. */
typedef void pl_progress(void *context, int64_t examples);

typedef struct {
    pl_forward_form form;
    const pl_text_writer *predictions; /* for PL_WRITE_TEXT */
    bool answers_skipped; /* each example that was skipped gets a line: its error in JSON, and an empty one in text */
    bool prompt;          /* each batch is written at once */
    pl_progress *progress;
    void *context;
} pl_forward_options;

/* The session must gather outputs, unless the form is a summary. */
bool pl_run_forward(pl_session *session, pl_batches *batches, const pl_forward_options *options, const char *path,
                    pl_error *err);

#endif
