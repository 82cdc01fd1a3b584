/* A place in a model's source. */
#ifndef PL_SPAN_H
#define PL_SPAN_H

#include <stdint.h>

typedef struct {
    int32_t file;         /* among the source's files */
    int32_t line, column; /* from 1; line 0 is nowhere */
} pl_span;

#endif
