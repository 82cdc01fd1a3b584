/* An output that appears whole or not at all. */
#ifndef PL_OUTPUT_H
#define PL_OUTPUT_H

#include "base/text.h"

typedef struct pl_output_file pl_output_file;

/* NULL or "-" is standard output. A regular file is written aside, and replaced by pl_output_finish; a FIFO or a device
 * is written directly. `binary` refuses a terminal. */
pl_output_file *pl_output_open(const char *path, bool binary, pl_error *err);
/* Not buffered. A closed pipe sets `err->quiet`. */
bool pl_output_write(pl_output_file *output, const void *bytes, size_t length, pl_error *err);
bool pl_output_finish(pl_output_file *output, pl_error *err);
void pl_output_free(pl_output_file *output); /* discards an unfinished file */

/* Opens, writes and finishes. */
bool pl_output_text(const char *path, pl_str text, pl_error *err);

#endif
