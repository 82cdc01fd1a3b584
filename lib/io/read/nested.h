/* Finds the lines that one bracketed example takes, for trees and JSON alike.
 *
 * An example goes on until its brackets balance at the end of a line. One that lacks a closing bracket would take all
 * the rest, so a line that is indented no further than the first is remembered as a place to start again. */
#ifndef PL_NESTED_H
#define PL_NESTED_H

#include "io/read/lines.h"

typedef struct {
    int64_t (*balance)(pl_str line);   /* opening less closing brackets */
    bool (*expects_more)(pl_str text); /* whether this trimmed text ends where a part must follow */
    bool (*is_comment)(pl_str line);   /* between examples; or NULL */
    const char *never_first;           /* the characters that no example starts with */
    bool separated;                    /* parts have commas between them, so `expects_more` is never wrong */
} pl_nesting;

/* What a file has shown so far. It starts as all zeros. */
typedef struct {
    enum { PL_LAYOUT_UNKNOWN, PL_LAYOUT_INDENTED /* or one line each */, PL_LAYOUT_FLUSH } layout;
    int64_t strict_until; /* lines that a bad example has tried to take: another may not, which keeps reading linear */
    bool in_bad_example;  /* the lines that are indented beyond `margin` are the rest of a bad example */
    size_t margin;
    int64_t first_line; /* of the last example */
} pl_nested;

/* After EXAMPLE, pl_lines_held gives the text. */
pl_read_status pl_nested_next(pl_nested *nested, const pl_nesting *syntax, pl_lines *lines, pl_error *err);

#endif
