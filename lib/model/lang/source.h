/* A model's text with all that it imports, and the constants that were overridden. It travels in every file. */
#ifndef PL_SOURCE_H
#define PL_SOURCE_H

#include "base/span.h"
#include "base/value.h"

enum { PL_MAX_SOURCE_FILES = 64 };

typedef struct {
    char *name, *text;
} pl_source_file;

typedef struct {
    const char *name;
    pl_value content; /* a number, a string, or a list or tuple of such values */
} pl_constant;

/* -D NAME=TEXT. What the text means depends on the kind of value that the model declares. */
typedef struct {
    char *name, *text;
} pl_define;

typedef struct {
    PL_VEC(pl_source_file) files; /* the model's own file first */
    PL_VEC(pl_define) defines;
} pl_source;

/* Reads a model file, or takes the bundled model of that name, and follows its imports. Only this reads files.
 * Like the other ways to fill a source, it takes a zeroed one, which must be freed even after a failure. */
bool pl_source_read(pl_source *source, const char *path_or_name, pl_error *err);
/* The same for a model held in memory, which may import bundled files. */
bool pl_source_from_text(pl_source *source, const char *name, const char *text, pl_error *err);
/* Takes "NAME=VALUE". Both are checked when the model loads. */
bool pl_source_define(pl_source *source, const char *assignment, pl_error *err);
void pl_source_copy(pl_source *copy, const pl_source *source);
void pl_source_free(pl_source *source);

void pl_put_constants_json(pl_bytes *out, const pl_constant *constants, size_t count); /* as one object */
void pl_source_put_json(pl_bytes *out, const pl_source *source);
bool pl_source_from_json(pl_source *source, const char *json, pl_error *err);

/* The file that `import "name"` means in file `importer`, or -1. */
int32_t pl_source_imported(const pl_source *source, int32_t importer, const char *name);

/* The line that `at` is on, without its end. */
pl_str pl_source_line(const pl_source *source, pl_span at);
/* Puts "file:line:column: " before the message in `err`, and the source line with a caret after it. */
void pl_source_locate(const pl_source *source, pl_span at, pl_error *err);
#define pl_fail_at(err, source, at, ...) (pl_error_set(err, __VA_ARGS__), pl_source_locate(source, at, err), false)

#endif
