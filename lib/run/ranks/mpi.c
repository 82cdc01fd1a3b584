#include "run/ranks/mpi.h"

#include "base/memory.h"

#include <dlfcn.h>
#include <unistd.h>

/* This name stands for one binary interface, from Open MPI 3 on, in which a handle is the address of a symbol. */
#define LIBRARY "libmpi.so.40"
#define IN_PLACE ((void *)1)
enum { THREAD_FUNNELED = 1, FLOATS_A_CALL = 1 << 22, SECONDS_TO_AWAIT_LAUNCHER = 100 };

typedef void *handle;

struct pl_mpi {
    int (*init_thread)(int *argc, char ***argv, int wanted, int *given);
    int (*finalize)(void);
    int (*abort)(handle ranks, int status);
    int (*comm_set_errhandler)(handle ranks, handle handler);
    int (*comm_rank)(handle ranks, int *rank);
    int (*comm_size)(handle ranks, int *count);
    int (*barrier)(handle ranks);
    int (*allgather)(const void *mine, int count, handle type, void *all, int each, handle all_type, handle ranks);
    int (*allreduce)(const void *mine, void *result, int count, handle type, handle operation, handle ranks);
    handle world, byte, real, sum, errors_return;
};

static int number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : 0;
}

int pl_mpi_launched(void)
{
    static const char *const variables[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"};
    for (size_t i = 0; i < PL_COUNT(variables); i++)
        if (number_in(variables[i]) > 0)
            return number_in(variables[i]);
    return 1;
}

static bool load(pl_mpi *mpi)
{
    const struct {
        const char *name;
        void *target;
    } symbols[] = {
        {"MPI_Init_thread", (void *)&mpi->init_thread},
        {"MPI_Finalize", (void *)&mpi->finalize},
        {"MPI_Abort", (void *)&mpi->abort},
        {"MPI_Comm_set_errhandler", (void *)&mpi->comm_set_errhandler},
        {"MPI_Comm_rank", (void *)&mpi->comm_rank},
        {"MPI_Comm_size", (void *)&mpi->comm_size},
        {"MPI_Barrier", (void *)&mpi->barrier},
        {"MPI_Allgather", (void *)&mpi->allgather},
        {"MPI_Allreduce", (void *)&mpi->allreduce},
        {"ompi_mpi_comm_world", (void *)&mpi->world},
        {"ompi_mpi_byte", (void *)&mpi->byte},
        {"ompi_mpi_float", (void *)&mpi->real},
        {"ompi_mpi_op_sum", (void *)&mpi->sum},
        {"ompi_mpi_errors_return", (void *)&mpi->errors_return},
    };
    void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_GLOBAL); /* its own plug-ins need its symbols */
    void *address = library;
    for (size_t i = 0; address && i < PL_COUNT(symbols); i++) {
        address = dlsym(library, symbols[i].name);
        memcpy(symbols[i].target, (const void *)&address, sizeof address);
    }
    return address;
}

/* Looking for network hardware is most of the time that Open MPI takes to start, and one machine needs none. */
static void prefer_shared_memory(void)
{
    if (number_in("OMPI_COMM_WORLD_LOCAL_SIZE") != pl_mpi_launched())
        return;
    setenv("OMPI_MCA_pml", "ob1", false);
    setenv("OMPI_MCA_btl", "self,vader", false);
}

pl_mpi *pl_mpi_open(int *rank, pl_error *err)
{
    pl_mpi mpi;
    int threading, count;
    if (!load(&mpi)) {
        pl_error_set(err, "started as one of %d ranks, which needs Open MPI: %s", pl_mpi_launched(), dlerror());
        return NULL;
    }
    prefer_shared_memory();
    mpi.init_thread(NULL, NULL, THREAD_FUNNELED, &threading);
    mpi.comm_rank(mpi.world, rank);
    mpi.comm_size(mpi.world, &count);
    mpi.comm_set_errhandler(mpi.world, mpi.errors_return);
    if (count == pl_mpi_launched())
        return memcpy(pl_new(pl_mpi, 1), &mpi, sizeof mpi);
    mpi.finalize();
    pl_error_set(err, "started as one of %d ranks, but Open MPI finds %d; use its own mpirun", pl_mpi_launched(),
                 count);
    return NULL;
}

void pl_mpi_close(pl_mpi *mpi)
{
    mpi->barrier(mpi->world);
    mpi->finalize();
    free(mpi);
}

/* An exchange fails when a rank has died. Ending at once, as MPI would, leaves no time to save; the launcher is about
 * to end this process anyway, and gives notice. */
static void check(const pl_mpi *mpi, int failure)
{
    if (!failure)
        return;
    for (unsigned left = SECONDS_TO_AWAIT_LAUNCHER; left;)
        left = sleep(left);
    mpi->abort(mpi->world, 1);
}

void pl_mpi_gather(const pl_mpi *mpi, const void *mine, size_t bytes, void *all)
{
    check(mpi, mpi->allgather(mine, (int)bytes, mpi->byte, all, (int)bytes, mpi->byte, mpi->world));
}

void pl_mpi_sum(const pl_mpi *mpi, float *values, size_t count)
{
    for (size_t done = 0; done < count; done += FLOATS_A_CALL) {
        int part = (int)PL_MIN(count - done, (size_t)FLOATS_A_CALL);
        check(mpi, mpi->allreduce(IN_PLACE, values + done, part, mpi->real, mpi->sum, mpi->world));
    }
}
