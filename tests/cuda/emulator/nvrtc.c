/* A stand-in for libnvrtc. Its "CUBIN" is a length and then a shared object for the host, which the script COMPILER
 * builds. If EMULATOR_SOURCES names a folder, each program's files stay there. */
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
} program;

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
    *major = *minor = 0; /* so that no real compiler's cache entry is ever taken for one of these, or the reverse */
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
    for (int i = 0; i < count; i++)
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

/* It emulates only code for its own card, in which nothing is fused or approximated unasked. */
int nvrtcCompileProgram(program *p, int count, const char *const *options)
{
    if (!is_given("--gpu-architecture=sm_90", count, options) || !is_given("--fmad=false", count, options) ||
        is_given("--use_fast_math", count, options))
        return FAILED;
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

int nvrtcGetCUBINSize(program *p, size_t *bytes)
{
    FILE *file = open_in(p, "image", "r");
    fseek(file, 0, SEEK_END);
    *bytes = sizeof(size_t) + (size_t)ftell(file);
    return fclose(file);
}

int nvrtcGetCUBIN(program *p, char *image)
{
    size_t length;
    nvrtcGetCUBINSize(p, &length);
    length -= sizeof length;
    memcpy(image, &length, sizeof length);
    FILE *file = open_in(p, "image", "r");
    size_t got = fread(image + sizeof length, 1, length, file);
    return fclose(file) || got != length ? FAILED : 0;
}
