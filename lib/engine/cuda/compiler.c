#include "engine/cuda/compiler.h"

#include "base/embed.h"
#include "base/hash.h"
#include "base/output.h"
#include "engine/cuda/driver.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* The GPU's compiler reads the very headers that the CPU's code is built from. The Makefile lists them too. */
#define HEADERS(X)                              \
    X(hash, "base/hash.h")                      \
    X(draw, "model/ir/draw.h")                  \
    X(pointwise, "model/ir/pointwise.h")        \
    X(formulas, "model/weights/formulas.h")     \
    X(arguments, "engine/cuda/gpu/arguments.h") \
    X(axes, "engine/cuda/gpu/axes.cuh")         \
    X(wide, "engine/cuda/gpu/wide.cuh")         \
    X(common, "engine/cuda/gpu/common.cuh")     \
    X(frame, "engine/cuda/gpu/frame.cuh")       \
    X(moves, "engine/cuda/gpu/moves.cuh")       \
    X(products, "engine/cuda/gpu/products.cuh") \
    X(row, "engine/cuda/gpu/row.cuh")           \
    X(sinks, "engine/cuda/gpu/sinks.cuh")       \
    X(sort, "engine/cuda/gpu/sort.cuh")         \
    X(step, "engine/cuda/gpu/step.cuh")         \
    X(persistent, "engine/cuda/gpu/persistent.cuh")

#define AS_TEXT(name, path) PL_EMBED(pl_gpu_text_of_##name, "lib/" path)
HEADERS(AS_TEXT)

/* NVRTC has no C library. */
static const char integers[] = "#pragma once\n"
                               "typedef unsigned char uint8_t;\n"
                               "typedef int int32_t;\n"
                               "typedef unsigned uint32_t;\n"
                               "typedef long long int64_t;\n"
                               "typedef unsigned long long uint64_t;\n";

#define AS_SYMBOL(name, path) pl_gpu_text_of_##name,
#define AS_PATH(name, path) path,
static const char *const header_texts[] = {HEADERS(AS_SYMBOL) integers, ""};
static const char *const header_names[] = {HEADERS(AS_PATH) "stdint.h", "string.h"};

/* As on the CPU, denormal numbers count as zero and multiply-adds are fused only where they are written so. */
#define OPTIONS "--std=c++17", "--device-as-default-execution-space", "--ftz=true", "--fmad=false"

static uint64_t hash_texts(uint64_t hash, const char *const *texts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        hash = pl_random(hash, pl_hash_bytes(texts[i], strlen(texts[i])));
    return hash;
}

/* The newest architecture that it knows, of those that the card can run, or 0. */
static int nearest_architecture(const pl_nvrtc *nvrtc, int card)
{
    int count = 0, nearest = 0;
    nvrtc->nvrtcGetNumSupportedArchs(&count);
    int *known = pl_new(int, (size_t)count + 1);
    nvrtc->nvrtcGetSupportedArchs(known);
    for (int i = 0; i < count; i++)
        if (known[i] <= card)
            nearest = PL_MAX(nearest, known[i]);
    free(known);
    return nearest;
}

static bool look_up_calls(pl_nvrtc *calls, void *library, pl_error *err)
{
    const char *missing = NULL;
    PL_NVRTC_CALLS(PL_AS_LOOKUP)
    return !missing || pl_fail(err, "NVRTC lacks %s", missing);
}

static bool none_suits(int release, int architecture, bool found_any, pl_error *err)
{
    enum { OLDEST_FOR_12 = 50, OLDEST_FOR_13 = 75 };
    if (architecture < OLDEST_FOR_12)
        return pl_fail(err, "--device cuda needs a card of compute capability 5.0 or later, and this one has %d.%d",
                       architecture / 10, architecture % 10);
    if (architecture >= OLDEST_FOR_13 && !found_any)
        return pl_fail(err, "--device cuda needs NVRTC from the CUDA toolkit, and libnvrtc.so.%d is missing", release);
    int needed = architecture < OLDEST_FOR_13 ? 12 : 13;
    return pl_fail(err, "a card of compute capability %d.%d needs NVRTC from CUDA %d, and libnvrtc.so.%d is missing",
                   architecture / 10, architecture % 10, needed, needed);
}

bool pl_nvrtc_open(pl_nvrtc *nvrtc, int release, int architecture, pl_error *err)
{
    if (release < PL_CUDA_OLDEST_RELEASE)
        return pl_fail(err, "--device cuda needs an NVIDIA driver for CUDA %d or later", PL_CUDA_OLDEST_RELEASE);
    int nearest = 0;
    bool found_any = false;
    for (int tried = release; !nearest && tried >= PL_CUDA_OLDEST_RELEASE; tried--) {
        void *library = pl_toolkit_library("nvrtc", tried);
        if (library && !look_up_calls(nvrtc, library, err))
            return false;
        nearest = library ? nearest_architecture(nvrtc, architecture) : 0;
        found_any |= library != NULL;
    }
    if (!nearest)
        return none_suits(release, architecture, found_any, err);

    int version[2] = {0};
    nvrtc->nvrtcVersion(&version[0], &version[1]);
    nvrtc->makes_ptx = nearest < architecture;
    snprintf(nvrtc->target, sizeof nvrtc->target, "--gpu-architecture=%s_%d", nvrtc->makes_ptx ? "compute" : "sm",
             nearest);
    const char *const options[] = {OPTIONS, nvrtc->target};
    nvrtc->salt = hash_texts(pl_hash_bytes(version, sizeof version), options, PL_COUNT(options));
    nvrtc->salt = hash_texts(nvrtc->salt, header_texts, PL_COUNT(header_texts));
    return true;
}

static bool compile(const pl_nvrtc *nvrtc, const char *source, pl_bytes *image, pl_error *err)
{
    const char *const options[] = {OPTIONS, nvrtc->target};
    void *program;
    size_t size = 0;
    int status =
        nvrtc->nvrtcCreateProgram(&program, source, "pleat.cu", PL_COUNT(header_texts), header_texts, header_names);
    if (status)
        return pl_fail(err, "NVRTC cannot start (error %d)", status);
    status = nvrtc->nvrtcCompileProgram(program, PL_COUNT(options), options);
    bool ok = !status && !(nvrtc->makes_ptx ? nvrtc->nvrtcGetPTXSize : nvrtc->nvrtcGetCUBINSize)(program, &size) &&
              size && !(nvrtc->makes_ptx ? nvrtc->nvrtcGetPTX : nvrtc->nvrtcGetCUBIN)(program, pl_extend(image, size));
    if (!ok) {
        bool logged = !nvrtc->nvrtcGetProgramLogSize(program, &size);
        char *log = pl_new(char, size + 1);
        if (logged)
            nvrtc->nvrtcGetProgramLog(program, log);
        pl_error_set(err, "NVRTC failed with %s (error %d): %s", nvrtc->target, status, log);
        free(log);
    }
    nvrtc->nvrtcDestroyProgram(&program);
    return ok;
}

/* Makes the folder too. The path is empty if the user has no home. */
static pl_bytes cache_path(uint64_t key)
{
    const char *cache = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    pl_bytes path = {0};
    if (cache && *cache == '/')
        pl_printf(&path, "%s", cache);
    else if (home && *home)
        pl_printf(&path, "%s/.cache", home);
    else
        return path;
    mkdir(path.at, S_IRWXU);
    pl_printf(&path, "/pleat");
    mkdir(path.at, S_IRWXU);
    pl_printf(&path, "/%016" PRIx64 ".cubin", key);
    return path;
}

/* An entry ends in this, because the driver takes an image without being told its size. */
static uint64_t seal(uint64_t key, const pl_bytes *image)
{
    return pl_random(key, pl_hash_bytes(image->at, image->count));
}

static bool read_entry(const char *path, uint64_t key, pl_bytes *image)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return false;
    for (size_t got = BUFSIZ; got == BUFSIZ; image->count -= BUFSIZ - got)
        got = fread(pl_extend(image, BUFSIZ), 1, BUFSIZ, file);
    fclose(file);
    if (image->count <= sizeof key)
        return false;
    image->count -= sizeof key;
    return !memcmp(image->at + image->count, &(uint64_t){seal(key, image)}, sizeof key);
}

static void write_entry(const char *path, uint64_t key, pl_bytes *image)
{
    uint64_t ending = seal(key, image);
    pl_error ignored;
    pl_append(image, &ending, sizeof ending);
    pl_output_text(path, (pl_str){image->at, image->count}, &ignored);
    image->count -= sizeof ending;
}

bool pl_nvrtc_has_cached(const pl_nvrtc *nvrtc, const char *source)
{
    pl_bytes path = cache_path(hash_texts(nvrtc->salt, &source, 1));
    bool found = path.at && !access(path.at, R_OK);
    pl_release(&path);
    return found;
}

bool pl_nvrtc_compile(const pl_nvrtc *nvrtc, const char *source, pl_bytes *image, pl_error *err)
{
    uint64_t key = hash_texts(nvrtc->salt, &source, 1);
    pl_bytes path = cache_path(key);
    image->count = 0;
    bool ok = path.at && read_entry(path.at, key, image);
    if (!ok) {
        image->count = 0;
        ok = compile(nvrtc, source, image, err);
        if (ok && path.at)
            write_entry(path.at, key, image);
    }
    pl_release(&path);
    return ok;
}
