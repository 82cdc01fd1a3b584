/* Devices, contexts, modules and launches. See card.h. */
#include "card.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

enum { DEFAULT_MULTIPROCESSORS = 3 };

traffic_counts traffic;
bool idle;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool started;
static int users, used_device;
static size_t modules;
/* LeakSanitizer can crash on thread-local storage that is allocated on demand. */
static _Thread_local void *current __attribute__((tls_model("initial-exec")));

void misuse(const char *what)
{
    fprintf(stderr, "emulated CUDA: %s\n", what);
    abort();
}

long setting(const char *variable, long otherwise)
{
    return getenv(variable) ? strtol(getenv(variable), NULL, 10) : otherwise;
}

int enter(void)
{
    pthread_mutex_lock(&lock);
    if (current != &users || !users)
        misuse("the thread has no current context");
    return 0;
}

void leave(const int *entered)
{
    (void)entered;
    pthread_mutex_unlock(&lock);
}

int cuInit(unsigned flags)
{
    started = true;
    idle = getenv("EMULATOR_IDLE");
    return flags ? INVALID_VALUE : 0;
}

int cuDriverGetVersion(int *version)
{
    *version = 13000;
    return 0;
}

int cuGetErrorString(int error, const char **text)
{
    *text = error == PL_CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "the emulator refuses";
    return 0;
}

int cuDeviceGetCount(int *count)
{
    *count = (int)setting("EMULATOR_GPUS", 1);
    return started ? 0 : INVALID_VALUE;
}

int cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return ordinal < setting("EMULATOR_GPUS", 1) ? 0 : INVALID_VALUE;
}

static int multiprocessors(void)
{
    return (int)setting("EMULATOR_MULTIPROCESSORS", DEFAULT_MULTIPROCESSORS);
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    (void)device;
    int architecture = (int)setting("EMULATOR_ARCHITECTURE", 90);
    *value = attribute == PL_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? architecture / 10
             : attribute == PL_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? architecture % 10
             : attribute == PL_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
                 ? multiprocessors()
                 : attribute == PL_CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH;
    return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
    if (__atomic_fetch_add(&users, 1, __ATOMIC_SEQ_CST) && device != used_device)
        misuse("one process on two GPUs is not emulated");
    used_device = device;
    *context = &users;
    return 0;
}

int cuDevicePrimaryCtxRelease_v2(int device)
{
    if (__atomic_sub_fetch(&users, 1, __ATOMIC_SEQ_CST))
        return 0;
    if (!memory_is_free() || !stream_is_empty())
        misuse("memory was not freed, or work was not waited for");
    FILE *file = getenv("EMULATOR_TRAFFIC") ? fopen(getenv("EMULATOR_TRAFFIC"), "a") : NULL;
    if (!file)
        return 0;
    fprintf(file,
            "{\"device\": %d, \"bytes_up\": %zu, \"bytes_down\": %zu, \"uploads\": %zu, \"downloads\": %zu, "
            "\"waits\": %zu, \"launches\": %zu, \"persistent_launches\": %zu, \"gemms\": %zu, \"waves\": %zu, "
            "\"most_modules\": %zu, \"seconds\": %f}\n",
            device, traffic.bytes_up, traffic.bytes_down, traffic.uploads, traffic.downloads, traffic.waits,
            traffic.launches, traffic.persistent_launches, traffic.gemms, traffic.waves, traffic.most_modules,
            traffic.seconds);
    return fclose(file);
}

int cuCtxSetCurrent(void *context)
{
    current = context;
    return context == &users ? 0 : INVALID_VALUE;
}

/* The loader knows a library by its path, so the descriptor stays open to keep that path from being used again. */
int cuModuleLoadData(void **module, const void *image)
{
    ENTER;
    image_header header;
    char path[64];
    memcpy(&header, image, sizeof header);
    int card = (int)setting("EMULATOR_ARCHITECTURE", 90);
    if (header.is_ptx ? header.architecture > card : header.architecture != card)
        return NO_BINARY_FOR_GPU;
    if (++modules > traffic.most_modules)
        traffic.most_modules = modules;
    if (idle)
        return !(*module = dlopen(NULL, RTLD_NOW));
    int file = memfd_create("kernels", MFD_CLOEXEC);
    if (file < 0 || write(file, (const char *)image + sizeof header, header.length) != (ssize_t)header.length)
        return INVALID_IMAGE;
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    if (!(*module = dlopen(path, RTLD_NOW)))
        return INVALID_IMAGE;
    *(emulator_state **)dlsym(*module, "emulator") = &running;
    return 0;
}

int cuModuleUnload(void *module)
{
    ENTER;
    modules--;
    return dlclose(module);
}

int cuModuleGetFunction(void **function, void *module, const char *name)
{
    ENTER;
    *function = idle || !module ? module : dlsym(module, name);
    return *function ? 0 : NOT_FOUND;
}

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, void *function, int threads, size_t shared_bytes)
{
    ENTER;
    *blocks = PL_GPU_RESIDENT_BLOCKS;
    return function && threads == PL_GPU_THREADS && shared_bytes <= PL_GPU_SHARED_BYTES ? 0 : INVALID_VALUE;
}

static int launch(void *function, unsigned blocks, bool is_usual, unsigned shared_bytes, void **arguments,
                  bool cooperative)
{
    ENTER;
    if (!function || !blocks || blocks > INT32_MAX || shared_bytes > PL_GPU_SHARED_BYTES)
        return INVALID_VALUE;
    if (cooperative && (blocks > (unsigned)(PL_GPU_RESIDENT_BLOCKS * multiprocessors()) || getenv("EMULATOR_CROWDED")))
        return PL_CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
    if (!is_usual || (cooperative && !idle && blocks > MOST_RESIDENT_BLOCKS))
        misuse("that kind of launch is not emulated");
    ++*(cooperative ? &traffic.persistent_launches : &traffic.launches);
    const pl_gpu_list *list = *arguments;
    const pl_gpu_command *commands = source_of(list->commands);
    for (int i = 0; i < list->count; i++)
        traffic.waves += !i || commands[i].wave != commands[i - 1].wave;
    enqueue((work){run_grid, .grid = {(void (*)(pl_gpu_list))function, *list, blocks, shared_bytes, cooperative}});
    return 0;
}

int cuLaunchKernel(void *function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, unsigned threads_x,
                   unsigned threads_y, unsigned threads_z, unsigned shared_bytes, void *stream, void **arguments,
                   void **extra)
{
    bool is_usual =
        blocks_y * blocks_z * threads_y * threads_z == 1 && threads_x == PL_GPU_THREADS && !stream && !extra;
    return launch(function, blocks_x, is_usual, shared_bytes, arguments, false);
}

int cuLaunchCooperativeKernel(void *function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                              unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                              void *stream, void **arguments)
{
    bool is_usual = blocks_y * blocks_z * threads_y * threads_z == 1 && threads_x == PL_GPU_THREADS && !stream;
    return launch(function, blocks_x, is_usual, shared_bytes, arguments, true);
}
