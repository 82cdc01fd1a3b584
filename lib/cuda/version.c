/* Says which of NVIDIA's libraries are here, without starting a GPU. */
#include "cuda/cuda.h"

#include <dlfcn.h>
#include <stdio.h>

enum { OLDEST_RELEASE = 12 };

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
    for (int release = version / 1000; release >= OLDEST_RELEASE; release--) {
        char name[32];
        snprintf(name, sizeof name, "libnvrtc.so.%d", release);
        void *nvrtc = dlopen(name, RTLD_LAZY);
        int (*nvrtc_version)(int *, int *) = nvrtc ? (int (*)(int *, int *))dlsym(nvrtc, "nvrtcVersion") : NULL;
        int major, minor;
        if (nvrtc_version && !nvrtc_version(&major, &minor)) {
            pl_printf(out, "NVRTC %d.%d", major, minor);
            return;
        }
    }
    pl_printf(out, "no NVRTC found");
}
