/* What the MPI module offers. It is a shared object of its own, so that the tools neither link to MPI nor need it. */
#ifndef PL_MODULE_H
#define PL_MODULE_H

#include <stddef.h>

/* Those that return a number give 0 for success. */
typedef struct {
    int (*start)(int *rank, int *count);
    void (*finish)(void); /* waits for every rank */
    void (*abort)(void);
    int (*gather)(const void *mine, int bytes, void *all);
    int (*sum)(float *values, int count);
} pl_mpi_module;

/* The module's one symbol. Its number changes with the struct. */
#define PL_MPI_SYMBOL "pleat_mpi_1"
extern __attribute__((visibility("default"))) const pl_mpi_module pleat_mpi_1;

#endif
