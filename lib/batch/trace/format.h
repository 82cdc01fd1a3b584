/* The stored form of a trace, shared by its writer and its loader. Files of every release must stay readable.
 *
 * Each call, literal and emit starts with a *tag*: the number of one of its example's strings, which is a word from
 * the list below and, after a space, its detail. An example's *values* are numbered from 0: its literals, and then the
 * results of its calls. String 0 is the example's file. A column that no example needs is left out. */
#ifndef PL_FORMAT_H
#define PL_FORMAT_H

#include "io/store/table.h"

typedef enum {
    PL_TRACE_IDS,
    PL_TRACE_LINES,
    PL_TRACE_TEXT,        /* the strings, end to end */
    PL_TRACE_STRING_ENDS, /* where each one ends */
    PL_TRACE_LITERALS,    /* tag, content */
    PL_TRACE_NUMBERS,
    PL_TRACE_CALLS,    /* tag, number of operands */
    PL_TRACE_OPERANDS, /* values, call after call */
    PL_TRACE_EMITS,    /* tag, content */
    PL_TRACE_FIELDS,   /* string, count, width */
    PL_TRACE_ORIGINS,  /* literal, offset, count, origin */
    PL_TRACE_DERIVED,  /* number, source, count */
    PL_TRACE_SLOPES,   /* one for each of those rows */
    PL_TRACE_PACKED,
    PL_TRACE_KEPT,
    PL_TRACE_INDICES,      /* the contents of index lists */
    PL_TRACE_ROWS,         /* one number, the sum of pl_call_rows, if that is not the number of calls */
    PL_TRACE_CALL_NUMBERS, /* on a tape, if print or assert has made calls, which take no number */
    PL_TRACE_COLUMN_COUNT
} pl_trace_column;

typedef struct {
    const char *name;
    pl_dtype dtype;
    pl_column_layout layout;
    int64_t width;
} pl_trace_column_info;

extern const pl_trace_column_info pl_trace_columns[PL_TRACE_COLUMN_COUNT];

/* A shape is its sizes between spaces, and a size is digits or a vocabulary's name. */
typedef enum {
    /* Literals            detail       content */
    PL_TAG_WHOLE,   /*                  the number */
    PL_TAG_ENTRY,   /*     vocabulary   a string */
    PL_TAG_ZERO,    /*                               of whatever shape its use asks for */
    PL_TAG_ZEROS,   /*     shape */
    PL_TAG_NUMBER,  /*                  its place in the numbers */
    PL_TAG_INDEX,   /*                  likewise     computed before a truncation */
    PL_TAG_LIST,    /*     shape        likewise */
    PL_TAG_TENSOR,  /*     shape        likewise     computed before a truncation */
    PL_TAG_INDICES, /*    shape        its place in the indices */
    PL_TAG_ENTRIES, /*    vocabulary, shape   likewise, and they are strings */
    /* Calls; the detail is the recipe's spelling */
    PL_TAG_CALL,
    PL_TAG_SEGMENT, /* over items */
    PL_TAG_RANKED,  /* over scores and then as many items */
    /* Emits; the detail is the metric's or the output's name */
    PL_TAG_LOSS,   /* a value */
    PL_TAG_METRIC, /* a value */
    PL_TAG_OUTPUT, /* a value */
    PL_TAG_BOOL,   /* 0 or 1 */
    PL_TAG_TEXT,   /* a string */
    PL_TAG_JSON,   /* a string */
    PL_TAG_COUNT
} pl_tag_word;

extern const char *const pl_tag_words[PL_TAG_COUNT];

#endif
