/* Compiles CUDA source to machine code with NVRTC, which is loaded on demand, through a cache on disk. */
#ifndef PL_CUDA_COMPILER_H
#define PL_CUDA_COMPILER_H

#include "base/text.h"
#include "engine/cuda/calls.h"

typedef struct {
    PL_NVRTC_CALLS(PL_AS_CALL)
    char target[48];
    bool makes_ptx; /* the card is newer than this NVRTC, and the driver finishes the job */
    uint64_t salt;  /* of all but the source that decides the code */
} pl_nvrtc;

/* Takes the newest NVRTC that a driver of this release can serve, and that can compile for the card. */
bool pl_nvrtc_open(pl_nvrtc *nvrtc, int release, int architecture, pl_error *err);
/* The source may include the files in cuda/gpu. A cache that cannot be read or written only costs time. */
bool pl_nvrtc_compile(const pl_nvrtc *nvrtc, const char *source, pl_bytes *image, pl_error *err);
bool pl_nvrtc_has_cached(const pl_nvrtc *nvrtc, const char *source);

#endif
