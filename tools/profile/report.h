/* A profile in words and tables, and the forms that it is written in. */
#ifndef PROFILE_REPORT_H
#define PROFILE_REPORT_H

#include "run/profile/profile.h"

typedef struct {
    const char *text;
    double bar; /* from 0 to 1, drawn after the text; or negative for none */
} report_entry;

/* The first column is words, and the others are numbers. A table without headings lists facts. */
typedef struct {
    const char *title;
    bool headed;
    size_t columns;
    PL_VEC(report_entry) entries; /* row after row */
} report_table;

typedef struct {
    const pl_profile *profile;
    const char *title;
    PL_VEC(report_table) tables;
    pl_arena storage;
} report;

void report_make(report *r, const pl_profile *profile, bool with_sweep);
void report_free(report *r);

void report_put_text(pl_bytes *out, const report *r);
void report_put_html(pl_bytes *out, const report *r);
void report_put_json(pl_bytes *out, const pl_profile *profile, bool with_sweep);
void report_put_chrome_trace(pl_bytes *out, const pl_profile *profile);

#endif
