/* Turns data files, plain or gzipped, into examples. */
#ifndef PL_READER_H
#define PL_READER_H

#include "base/value.h"

/* Called before a read that would wait for a live pipe or terminal, so that answers so far can be sent on. */
typedef struct {
    bool (*call)(void *context, pl_error *err); /* or NULL */
    void *context;
} pl_idle_hook;

/* The reader borrows the strings. */
typedef struct {
    const char *format;
    const char *const *paths; /* "-" is standard input */
    size_t path_count;
    const char *text;          /* if not NULL, the contents of the one path, which is then only a name */
    const char *const *fields; /* NAME=FORMAT:FILE[,FILE], zipped into one record for each example */
    size_t field_count;
    const char *columns; /* comma-separated names, or NULL */
    int64_t chunks;      /* cut running text into this many examples, if not 0 */
    pl_idle_hook on_idle;
    bool defer_parsing; /* JSON is slow to parse, so leave that to the caller, who may have threads for it */
    bool with_source;   /* sentences and trees get the field `source`, into which predictions can be written */
    bool impatient;     /* on a live pipe, an unfinished line is bad unless another follows soon */
} pl_reader_options;

typedef struct {
    pl_value value;
    const char *file; /* valid until the reader is freed */
    int64_t line;
    bool no_numbers;  /* its format has none */
    bool unparsed;    /* the value is only its text: see pl_example_finish */
    bool is_graph;    /* that text is a graph's */
    bool starts_json; /* it is the first value of a JSON file */
} pl_example;

typedef enum {
    PL_READ_EXAMPLE,
    PL_READ_END,
    PL_READ_BAD,   /* `err` describes one bad example, with its file and line; reading can go on */
    PL_READ_FAILED /* reading cannot go on */
} pl_read_status;

typedef struct pl_reader pl_reader;

/* Finds what is wrong with the options themselves, without touching a file. Opening does this too. */
bool pl_reader_check(const pl_reader_options *options, pl_error *err);
pl_reader *pl_reader_open(const pl_reader_options *options, pl_error *err);
/* The example lives in `arena`, but for its records' keys, which may be the reader's. */
pl_read_status pl_reader_next(pl_reader *reader, pl_arena *arena, pl_example *example, pl_error *err);
void pl_reader_free(pl_reader *reader);
/* Finishes an example whose parsing was deferred, or fails if it is bad. */
bool pl_example_finish(pl_example *example, pl_arena *arena, pl_error *err);
/* For when a model fails on an example: if that looks like a whole data set, adds this to the message. Always false. */
bool pl_example_explain(const pl_example *example, pl_error *err);

/* The one example that `text` holds, for a model's `parse(s, FORMAT)`. It may borrow from `text`. */
bool pl_parse_text(pl_str text, pl_str format, pl_arena *arena, pl_value *value, pl_error *err);
/* The runs between ASCII white space, as a list of strings that borrow from `text`. */
pl_value pl_split_tokens(pl_str text, pl_arena *arena);
/* The same, with `mark` in the place of each line feed. */
pl_value pl_split_marking_lines(pl_str text, pl_value mark, pl_arena *arena);

#endif
