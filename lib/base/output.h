/* An output that appears whole or not at all. */
#ifndef PL_OUTPUT_H
#define PL_OUTPUT_H

#include "base/text.h"

typedef struct pl_output_file pl_output_file;

/* NULL or "-" is standard output. A regular file is written aside, and replaced by pl_output_finish; a FIFO or a device
 * is written directly. `binary` refuses a terminal, and a standard output that is a file with something in it. */
pl_output_file *pl_output_open(const char *path, bool binary, pl_error *err);
const char *pl_output_name(const pl_output_file *output); /* for messages */
/* Not buffered. A closed pipe sets `err->quiet`. */
bool pl_output_write(pl_output_file *output, const void *bytes, size_t length, pl_error *err);
bool pl_output_copy(pl_output_file *output, int file, pl_error *err); /* writes all of an open file */
/* If a binary output is a regular file, a descriptor that reads and writes it at any place. Else -1. */
int pl_output_descriptor(const pl_output_file *output);
/* Makes pl_output_finish wait for the disk, as it does anyway before it replaces a file. */
void pl_output_make_durable(pl_output_file *output);
bool pl_output_finish(pl_output_file *output, pl_error *err);
void pl_output_free(pl_output_file *output); /* discards an unfinished file */

/* Whether the two paths lead to one file or pipe, which need not exist yet. A device such as /dev/null can be shared.
 */
bool pl_same_output(const char *a, const char *b);

/* Hours of training should not end in finding that the result cannot be written. */
bool pl_output_can_write(const char *path, pl_error *err);

/* Opens, writes and finishes. */
bool pl_output_text(const char *path, pl_str text, pl_error *err);

#endif
