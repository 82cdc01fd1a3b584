/* A stand-in for libnvrtc, whose images the script COMPILER builds for the host. If EMULATOR_SOURCES names a folder,
 * each program's files stay there. */
#include "emulator.h"

#include <ftw.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FAILED = 6, OPEN_FOLDERS = 8 };

typedef struct {
    char folder[PATH_MAX / 2];
    image_header header;
} program;

static const int architectures[] = {75, 80, 90};

static FILE *open_in(const program *p, const char *name, const char *mode)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", p->folder, name);
    for (char *slash = path + strlen(p->folder); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(path, S_IRWXU);
    }
    FILE *file = fopen(path, mode);
    if (!file)
        abort();
    return file;
}

static void put_file(const program *p, const char *name, const char *text)
{
    FILE *file = open_in(p, name, "w");
    fputs(text, file);
    fclose(file);
}

int nvrtcVersion(int *major, int *minor)
{
    *major = 0; /* so that no real compiler's cache entry is ever taken for one of these, or the reverse */
    *minor = getenv("EMULATOR_IDLE") != NULL;
    return 0;
}

int nvrtcGetNumSupportedArchs(int *count)
{
    *count = sizeof architectures / sizeof *architectures;
    return 0;
}

int nvrtcGetSupportedArchs(int *list)
{
    memcpy(list, architectures, sizeof architectures);
    return 0;
}

int nvrtcCreateProgram(program **made, const char *source, const char *name, int count, const char *const *headers,
                       const char *const *names)
{
    const char *parent = getenv("EMULATOR_SOURCES") ?: getenv("TMPDIR") ?: "/tmp";
    program *p = *made = malloc(sizeof *p);
    snprintf(p->folder, sizeof p->folder, "%s/kernels-XXXXXX", parent);
    if (!mkdtemp(p->folder))
        return FAILED;
    put_file(p, name, source);
    for (int i = 0; i < count && (!getenv("EMULATOR_IDLE") || getenv("EMULATOR_SOURCES")); i++)
        put_file(p, names[i], headers[i]);
    return 0;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

int nvrtcDestroyProgram(program **p)
{
    if (!getenv("EMULATOR_SOURCES"))
        nftw((*p)->folder, remove_one, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    free(*p);
    return 0;
}

static int is_given(const char *option, int count, const char *const *options)
{
    while (count && strcmp(options[count - 1], option) != 0)
        count--;
    return count;
}

static int has_target(program *p, int count, const char *const *options)
{
    for (size_t i = 0; i < sizeof architectures / sizeof *architectures; i++)
        for (int is_ptx = 0; is_ptx < 2; is_ptx++) {
            char option[64];
            snprintf(option, sizeof option, "--gpu-architecture=%s_%d", is_ptx ? "compute" : "sm", architectures[i]);
            p->header = (image_header){0, architectures[i], is_ptx};
            if (is_given(option, count, options))
                return 1;
        }
    return 0;
}

/* It emulates only code in which nothing is fused or approximated unasked. */
int nvrtcCompileProgram(program *p, int count, const char *const *options)
{
    if (!has_target(p, count, options) || !is_given("--fmad=false", count, options) ||
        is_given("--use_fast_math", count, options))
        return FAILED;
    put_file(p, "image", "");
    if (getenv("EMULATOR_IDLE"))
        return 0;
    pid_t child;
    int status;
    if (posix_spawn(&child, COMPILER, NULL, NULL, (char *[]){COMPILER, p->folder, NULL}, environ))
        return FAILED;
    return waitpid(child, &status, 0) == child && !status ? 0 : FAILED;
}

/* The compiler's messages have gone to standard error. */
int nvrtcGetProgramLogSize(program *p, size_t *bytes)
{
    (void)p;
    *bytes = 1;
    return 0;
}

int nvrtcGetProgramLog(program *p, char *log)
{
    (void)p;
    return *log = 0;
}

int nvrtcGetPTXSize(program *p, size_t *bytes)
{
    FILE *file = open_in(p, "image", "r");
    fseek(file, 0, SEEK_END);
    p->header.length = (size_t)ftell(file);
    *bytes = sizeof p->header + p->header.length;
    return fclose(file);
}

int nvrtcGetPTX(program *p, char *image)
{
    memcpy(image, &p->header, sizeof p->header);
    FILE *file = open_in(p, "image", "r");
    size_t got = fread(image + sizeof p->header, 1, p->header.length, file);
    return fclose(file) || got != p->header.length ? FAILED : 0;
}

int nvrtcGetCUBINSize(program *p, size_t *bytes)
{
    *bytes = 0;
    return p->header.is_ptx ? 0 : nvrtcGetPTXSize(p, bytes);
}

int nvrtcGetCUBIN(program *p, char *image)
{
    return nvrtcGetPTX(p, image);
}
