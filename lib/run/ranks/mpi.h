/* The little of MPI that training needs. Open MPI is loaded on demand, so one binary runs with or without it.
 * All ranks make the same calls in the same order, each from one thread. One that goes wrong never returns. */
#ifndef PL_MPI_H
#define PL_MPI_H

#include "base/error.h"

#include <stddef.h>

typedef struct pl_mpi pl_mpi;

/* How many ranks the environment says that a launcher has started: 1 without a launcher. */
int pl_mpi_launched(void);

/* Joins those ranks. A process can do so only once. */
pl_mpi *pl_mpi_open(int *rank, pl_error *err);
/* Waits for every rank. A process that ends without it makes the launcher end the others. */
void pl_mpi_close(pl_mpi *mpi);

/* Fills `all` with every rank's bytes, in the ranks' order. */
void pl_mpi_gather(const pl_mpi *mpi, const void *mine, size_t bytes, void *all);
/* Replaces the values by their sums over the ranks, which all get the same bits. */
void pl_mpi_sum(const pl_mpi *mpi, float *values, size_t count);

#endif
