/* Says which of NVIDIA's libraries are here, without starting a GPU. */
#include "engine/cuda/cuda.h"
#include "engine/cuda/driver.h"

#include <dlfcn.h>

void pl_cuda_describe(pl_bytes *out)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    int (*driver_version)(int *) = driver ? (int (*)(int *))dlsym(driver, "cuDriverGetVersion") : NULL;
    int version = 0;
    if (!driver_version || driver_version(&version)) {
        pl_printf(out, "no driver found");
        return;
    }
    pl_printf(out, "driver for %d.%d, ", version / 1000, version % 1000 / 10);
    void *nvrtc = pl_toolkit_library("nvrtc", version / 1000);
    int (*nvrtc_version)(int *, int *) = nvrtc ? (int (*)(int *, int *))dlsym(nvrtc, "nvrtcVersion") : NULL;
    int major, minor;
    if (nvrtc_version && !nvrtc_version(&major, &minor))
        pl_printf(out, "NVRTC %d.%d", major, minor);
    else
        pl_printf(out, "no NVRTC found");
}
