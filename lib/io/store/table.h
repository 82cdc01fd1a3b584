/* Every kind of Pleat data is one table of columns, with a header. A frame is a slice of its examples. */
#ifndef PL_TABLE_H
#define PL_TABLE_H

#include "base/shape.h"
#include "base/value.h"

typedef enum { PL_U8, PL_I32, PL_I64, PL_F32, PL_F64, PL_TEXT } pl_dtype;

typedef enum {
    PL_EACH,   /* one row for each example: the dataset /NAME */
    PL_RAGGED, /* any number of rows for each: /NAME/values, and /NAME/offsets with examples + 1 entries */
    PL_WHOLE,  /* not by example: the dataset /NAME. A stream appends the rows of its frames */
} pl_column_layout;

typedef struct {
    char *name; /* an HDF5 path without the leading slash */
    pl_dtype dtype;
    pl_column_layout layout;
    pl_shape row;  /* of one row; rank 0 for TEXT */
    bool scalar;   /* WHOLE only: its one row is stored as a dataset of rank 0 */
    bool borrowed; /* `data` is not the table's: see pl_column_lend */
    size_t rows;
    pl_bytes data;    /* the rows end to end; for TEXT, UTF-8 strings that each end in a NUL */
    pl_longs starts;  /* TEXT only: where each row starts in `data` */
    pl_longs offsets; /* RAGGED only: examples + 1 row numbers, from 0 */
} pl_column;

/* All zeros is an empty table. */
typedef struct {
    size_t examples;
    PL_VEC(pl_column *) columns;
} pl_table;

const char *pl_dtype_name(pl_dtype dtype);
size_t pl_dtype_bytes(pl_dtype dtype);
const char *pl_layout_name(pl_column_layout layout);
/* Appends any text as one part of a column's name. What an HDF5 path cannot hold is written as %XX, and "" as %. */
void pl_put_name_part(pl_bytes *name, pl_str text);

pl_column *pl_table_find(const pl_table *table, const char *name);
/* The column of that name, which is added if absent. Earlier examples then get zeros (EACH) or no rows (RAGGED).
 * `row` may be NULL for rank 0. A column without rows takes the new type. The pointer stays valid until the table is
 * freed. */
pl_column *pl_table_column(pl_table *table, const char *name, pl_dtype dtype, pl_column_layout layout,
                           const pl_shape *row);
/* For refilling a cleared table in order: the column of this schema, moved to `position`. */
pl_column *pl_table_column_at(pl_table *table, size_t position, const pl_column *schema);
/* For reading: the column if it has this type, layout and rows of `width` numbers; else NULL and an error. */
const pl_column *pl_table_require(const pl_table *table, const char *name, pl_dtype dtype, pl_column_layout layout,
                                  int64_t width, pl_error *err);

void *pl_column_extend(pl_column *column, size_t rows); /* uninitialised; not for TEXT */
void pl_column_append(pl_column *column, const void *data, size_t rows);
/* Makes the caller's memory the column's rows, without a copy. No rows may be added until the table is cleared. */
void pl_column_lend(pl_column *column, const void *data, size_t rows);
void pl_column_clear(pl_column *column);
void pl_column_add_text(pl_column *column, pl_str text);
pl_str pl_column_text(const pl_column *column, size_t row);
/* One number, counted through all the rows, or a row of text, which it borrows. */
pl_value pl_column_element(const pl_column *column, size_t i);
/* The rows of one example in an EACH or RAGGED column that is not TEXT. */
const void *pl_column_rows(const pl_column *column, size_t example, size_t *count);
/* Where an example starts in an EACH or RAGGED column; it ends where the next one starts. */
static inline size_t pl_column_first_row(const pl_column *column, size_t example)
{
    return column->layout == PL_RAGGED ? (size_t)column->offsets.at[example] : example;
}
size_t pl_column_row_bytes(const pl_column *column); /* not for TEXT */
/* Gives zeros (EACH) or no rows (RAGGED) to those of the first `examples` examples that the column lacks. */
void pl_column_pad(pl_column *column, size_t examples);
/* Whether it can be written as a part of a table with this many examples. */
bool pl_column_check(const pl_column *column, size_t examples, pl_error *err);
/* An output's type is not known until its last row: 5 may be followed by 123456789, or by null. So its column, unless
 * the rows are long, widens from F32 to F64, and from those to JSON in TEXT. */
bool pl_column_can_widen(const pl_column *column);
/* Appends rows to a column of their own type, or of a wider one. */
void pl_column_copy_rows(pl_column *to, const pl_column *from, size_t first, size_t count);
/* A row as JSON, with `comma` between the items of a list. */
void pl_column_put_json(pl_bytes *out, const pl_column *column, size_t row, const char *comma);
/* Whether the rows of one may follow those of the other, once the narrower is widened. */
bool pl_column_agrees(const pl_column *earlier, const pl_column *later, pl_error *err);

/* Ends the example whose rows have been added. An EACH column that got no row gets zeros. */
void pl_table_end_example(pl_table *table);
/* Appends examples of `from` to `to`, adding columns as needed. Fails if a column's type or row differs. */
bool pl_table_copy_examples(pl_table *to, const pl_table *from, size_t first, size_t count, pl_error *err);
/* Replaces `view` by these examples, and borrows their numbers where it can. */
bool pl_table_view(pl_table *view, const pl_table *from, size_t first, size_t count, pl_error *err);
/* Replaces `to` by the listed examples of `from`. */
bool pl_table_gather(pl_table *to, const pl_table *from, const int64_t *examples, size_t count, pl_error *err);
/* Appends all the examples, and the rows of the WHOLE columns too. */
bool pl_table_append(pl_table *to, const pl_table *from, pl_error *err);
size_t pl_table_bytes(const pl_table *table);
void pl_table_clear(pl_table *table);                      /* keeps the columns and their memory */
void pl_table_keep_columns(pl_table *table, size_t count); /* frees all but the first `count` */
void pl_table_free(pl_table *table);

/* Named texts about the whole table. "kind" is traces, plans, tape, results, gradients or checkpoint, and "model" is a
 * pl_source as JSON. The store adds and checks the format's version. All zeros is an empty header. */
typedef struct {
    char *name, *text;
} pl_attribute;
typedef PL_VEC(pl_attribute) pl_header;

void pl_header_set(pl_header *header, const char *name, const char *text); /* copies both */
const char *pl_header_get(const pl_header *header, const char *name);      /* NULL if absent */
void pl_header_copy(pl_header *to, const pl_header *from);
void pl_header_free(pl_header *header);

#endif
