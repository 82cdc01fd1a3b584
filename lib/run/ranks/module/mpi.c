/* The only file that is compiled against MPI. Any implementation will do. */
#include "run/ranks/module.h"

#include <mpi.h>

static int start(int *rank, int *count)
{
    int threading;
    return MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &threading) || MPI_Comm_rank(MPI_COMM_WORLD, rank) ||
           MPI_Comm_size(MPI_COMM_WORLD, count) || MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
}

static void finish(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}

static void abort_all(void)
{
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static int gather(const void *mine, int bytes, void *all)
{
    return MPI_Allgather(mine, bytes, MPI_BYTE, all, bytes, MPI_BYTE, MPI_COMM_WORLD);
}

static int sum(float *values, int count)
{
    return MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

const pl_mpi_module pleat_mpi_1 = {start, finish, abort_all, gather, sum};
