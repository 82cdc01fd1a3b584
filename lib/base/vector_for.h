/* Does a statement for each `i` below `count`. At -O2, gcc vectorises only loops of a fixed length, and only over
 * arrays that cannot overlap, such as a function's restrict parameters. */
#ifndef PL_VECTOR_FOR_H
#define PL_VECTOR_FOR_H

#include <stddef.h>

enum { PL_VECTOR_BLOCK = 16 };

#define PL_VECTOR_FOR(i, count, statement)                                          \
    do {                                                                            \
        size_t start_ = 0;                                                          \
        for (; start_ + PL_VECTOR_BLOCK <= (count); start_ += PL_VECTOR_BLOCK)      \
            _Pragma("GCC unroll 4") for (size_t k_ = 0; k_ < PL_VECTOR_BLOCK; k_++) \
            {                                                                       \
                size_t i = start_ + k_;                                             \
                statement;                                                          \
            }                                                                       \
        for (size_t i = start_; (i) < (count); (i)++)                               \
            statement;                                                              \
    } while (0)

#endif
