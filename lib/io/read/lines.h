/* The lines of a text, for every reader. Only this deals with byte-order marks, line ends and encodings. */
#ifndef PL_LINES_H
#define PL_LINES_H

#include "io/read/bytes.h"

typedef struct {
    const char *name; /* for messages */
    pl_str line;      /* the current one, without its end; valid until the next is read */
    int64_t number;   /* of the current line, from 1 */

    pl_byte_source *source; /* NULL once all is in `text` */
    pl_bytes text;          /* a window on the input, in which every line end is one LF */
    size_t next, held;      /* places in `text` */
    bool holding, after_cr;
    bool impatient;                /* see pl_lines_continue */
    size_t valid_start, valid_end; /* a part of `text` that is known to be UTF-8 */
} pl_lines;

/* These fill `err` with "FILE:LINE: MESSAGE". */
#define pl_fail_on(err, lines, line, ...) \
    (pl_error_set(err, __VA_ARGS__), pl_fail_in(err, "%s:%lld", (lines)->name, (long long)(line)))
#define pl_bad_on(err, lines, line, ...) ((void)pl_fail_on(err, lines, line, __VA_ARGS__), PL_READ_BAD)
/* For "%.*s": the start of a user's text, which may be of any length. */
#define PL_EXCERPT(s) (int)pl_utf8_prefix((pl_str){(s).at, PL_MIN((s).length, (size_t)40)}), (s).at

/* Borrows `path`. A pl_lines that is all zeros, or failed to open, may be closed. */
bool pl_lines_open(pl_lines *lines, const char *path, pl_idle_hook on_idle, pl_error *err);
void pl_lines_of_text(pl_lines *lines, const char *name, pl_str text);
void pl_lines_close(pl_lines *lines);

/* EXAMPLE stands for a line here. BAD gives a line too, but one that is not UTF-8. */
pl_read_status pl_lines_next(pl_lines *lines, pl_error *err);
/* The same, but it passes over blank lines. It ends any hold. */
pl_read_status pl_lines_next_filled(pl_lines *lines, pl_error *err);
/* The next line, where it must go on with an unfinished one. If the lines are `impatient`, and a live pipe stays
 * silent, it gives END, so that a client who sent a bad request is not left waiting. Reading may go on after that. */
pl_read_status pl_lines_continue(pl_lines *lines, pl_error *err);
/* Whether the next line has not arrived yet. */
bool pl_lines_idle(const pl_lines *lines);

/* For examples of several lines: keeps the text from the current line on. */
void pl_lines_hold(pl_lines *lines);
/* That text, to the end of the current line. It is valid until the next line is read. */
pl_str pl_lines_held(const pl_lines *lines);

typedef struct {
    size_t length; /* of the held text */
    int64_t number;
} pl_lines_mark;
/* Going back to a mark in the held text makes the lines after it come again. */
pl_lines_mark pl_lines_here(const pl_lines *lines);
void pl_lines_go_back(pl_lines *lines, pl_lines_mark mark);

#endif
