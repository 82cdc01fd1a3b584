#include "run/ranks/mpi.h"

#include "base/text.h"

#include <dlfcn.h>
#include <limits.h>
#include <unistd.h>

enum { FLOATS_A_CALL = 1 << 22, SECONDS_TO_AWAIT_LAUNCHER = 100 };

static int number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : 0;
}

/* Slurm may set PMI_SIZE for any tasks, such as a shell or independent runs. Only MPICH's mpirun sets the last. */
int pl_mpi_launched(void)
{
    int count = number_in("OMPI_COMM_WORLD_SIZE");
    if (count < 1 && (!getenv("SLURM_STEP_NUM_TASKS") || getenv("MPI_LOCALNRANKS")))
        count = number_in("PMI_SIZE");
    return PL_MAX(count, 1);
}

/* The module lies beside the tools where they were built, and in ../lib/pleat once they are installed. */
static bool find_module(pl_bytes *path)
{
    static const char *const places[] = {".pleat-mpi.so", "../lib/pleat/mpi.so"};
    const char *chosen = getenv("PLEAT_MPI");
    if (chosen && *chosen) {
        pl_printf(path, "%s%s", strchr(chosen, '/') ? "" : "./", chosen);
        return true;
    }
    char program[PATH_MAX] = "";
    const char *slash = readlink("/proc/self/exe", program, sizeof program - 1) > 0 ? strrchr(program, '/') : NULL;
    for (size_t i = 0; slash && i < PL_COUNT(places); i++) {
        path->count = 0;
        pl_printf(path, "%.*s/%s", (int)(slash - program), program, places[i]);
        if (!access(path->at, F_OK))
            return true;
    }
    return false;
}

static const pl_mpi_module *load_module(pl_error *err)
{
    pl_bytes path = {0};
    bool found = find_module(&path);
    void *library = found ? dlopen(path.at, RTLD_LAZY | RTLD_GLOBAL) : NULL; /* MPI's plug-ins need its symbols */
    const pl_mpi_module *module = library ? dlsym(library, PL_MPI_SYMBOL) : NULL;
    pl_release(&path);
    if (!module)
        pl_error_set(err, "training on several ranks needs MPI: %s",
                     found ? dlerror() : "Pleat was built without it; install Open MPI or MPICH, and run make again");
    return module;
}

/* Looking for network hardware is most of the time that Open MPI takes to start, and one machine needs none. */
static void prefer_shared_memory(void)
{
    if (number_in("OMPI_COMM_WORLD_LOCAL_SIZE") != pl_mpi_launched())
        return;
    setenv("OMPI_MCA_pml", "ob1", false);
    setenv("OMPI_MCA_btl", "self,vader", false);
}

const pl_mpi_module *pl_mpi_open(int *rank, int *count, pl_error *err)
{
    const pl_mpi_module *mpi = load_module(err);
    int expected = pl_mpi_launched() > 1 ? pl_mpi_launched() : number_in("SLURM_STEP_NUM_TASKS");
    if (!mpi)
        return NULL;
    prefer_shared_memory();
    if (mpi->start(rank, count)) {
        pl_error_set(err, "MPI did not start");
        return NULL;
    }
    if (*count > 1 || expected <= 1)
        return mpi;
    mpi->finish();
    pl_error_set(err,
                 "started as one of %d ranks, but MPI finds no others; use the launcher of the MPI that Pleat was "
                 "built for, or build it with `make MPICC=...` for this one",
                 expected);
    return NULL;
}

/* An exchange fails when a rank has died. Ending at once, as MPI would, leaves no time to save; the launcher is about
 * to end this process anyway, and gives notice. */
static void check(const pl_mpi_module *mpi, int failure)
{
    if (!failure)
        return;
    for (unsigned left = SECONDS_TO_AWAIT_LAUNCHER; left;)
        left = sleep(left);
    mpi->abort();
}

void pl_mpi_gather(const pl_mpi_module *mpi, const void *mine, size_t bytes, void *all)
{
    if (bytes > INT_MAX)
        pl_out_of_memory(bytes);
    check(mpi, mpi->gather(mine, (int)bytes, all));
}

void pl_mpi_sum(const pl_mpi_module *mpi, float *values, size_t count)
{
    for (size_t done = 0; done < count; done += FLOATS_A_CALL)
        check(mpi, mpi->sum(values + done, (int)PL_MIN(count - done, (size_t)FLOATS_A_CALL)));
}
