/* The little of MPI that training needs, from a module that is loaded on demand. All ranks make the same calls in the
 * same order, each from one thread. One that goes wrong never returns. */
#ifndef PL_MPI_H
#define PL_MPI_H

#include "base/error.h"
#include "run/ranks/module.h"

/* How many ranks mpirun has started, going by the environment: 1 without it. */
int pl_mpi_launched(void);

/* Joins the ranks of the launcher. A process can do so only once. */
const pl_mpi_module *pl_mpi_open(int *rank, int *count, pl_error *err);

/* Fills `all` with every rank's bytes, in the ranks' order. */
void pl_mpi_gather(const pl_mpi_module *mpi, const void *mine, size_t bytes, void *all);
/* Replaces the values by their sums over the ranks, which all get the same bits. */
void pl_mpi_sum(const pl_mpi_module *mpi, float *values, size_t count);

#endif
