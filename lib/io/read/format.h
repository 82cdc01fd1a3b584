/* What the reader asks of each format. */
#ifndef PL_READ_FORMAT_H
#define PL_READ_FORMAT_H

#include "io/read/lines.h"
#include "io/read/words.h"

/* One file, or one group of files that are read together. */
typedef struct {
    pl_lines lines; /* open if the format is PL_READS_LINES */
    const char *const *paths;
    size_t path_count;
    pl_words columns; /* given by the user, if any; "_" names a column to leave out */
    int64_t chunks;
    pl_idle_hook on_idle;
    bool defer_parsing, with_source, impatient;
    pl_arena *lasting; /* for keys and file names, which outlive the file */
    void *state;       /* the format's own, zero at first */
} pl_input;

typedef struct {
    const char *name;
    enum { PL_READS_LINES, PL_READS_PATH, PL_READS_ALL_PATHS } reads;
    bool has_columns;
    size_t state_size;
    bool (*open)(pl_input *input, pl_error *err); /* or NULL */
    /* The example's file is already that of `lines`. */
    pl_read_status (*next)(pl_input *input, pl_arena *arena, pl_example *example, pl_error *err);
    void (*close)(void *state); /* or NULL; also after a failure to open */
} pl_format;

extern const pl_format pl_trees_format, pl_brackets_format, pl_conllu_format, pl_conll_format, pl_parents_format,
    pl_text_format, pl_chunks_format, pl_tsv_format, pl_csv_format, pl_jsonl_format, pl_graphs_format, pl_tu_format,
    pl_ogb_format, pl_hdf5_format;

/* Which of tu and ogb reads a folder that is given as `graphs`. */
const pl_format *pl_format_of_graph_folder(const char *folder);

/* The record with one more field, `source`. */
pl_value pl_with_source(pl_value record, pl_value source, pl_arena *arena);
/* JSON stays as it is. */
pl_str pl_literal_as_json(pl_str text, pl_arena *arena);
/* {text, tokens}, borrowing from `text`. */
pl_value pl_text_record(pl_str text, pl_arena *arena);

#endif
