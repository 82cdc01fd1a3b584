/* What the factors of products with weights may be rounded to. Sums, weights and all else stay in float32. */
#ifndef PL_PRECISION_H
#define PL_PRECISION_H

#include <stdbool.h>
#include <string.h>

typedef enum { PL_FLOAT32, PL_TF32, PL_BF16, PL_INT8 } pl_precision;

static inline const char *pl_precision_name(pl_precision precision)
{
    static const char *const names[] = {"float32", "tf32", "bf16", "int8"};
    return names[precision];
}

/* An unknown name gives false, and float32. */
static inline bool pl_precision_parse(const char *name, pl_precision *precision)
{
    for (*precision = PL_INT8; strcmp(name, pl_precision_name(*precision)) != 0; --*precision)
        if (*precision == PL_FLOAT32)
            return false;
    return true;
}

#endif
