/* The files of data/, compiled into the library. */
#ifndef PL_BUNDLED_H
#define PL_BUNDLED_H

typedef struct {
    const char *name; /* without ".pleat" */
    const char *text;
} pl_bundled_file;

/* Ends with a NULL name. */
extern const pl_bundled_file pl_bundled_files[];

#endif
