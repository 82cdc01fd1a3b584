/* Memory that runs out inside jansson or HDF5 is an error like any other to a caller of the C interface. */
#include "check.h"
#include "pleat.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static const pleat_source ECHO = {.text = "param w[512, 512]\ndef main(x) { output x = x }"};
static int json_requests_left = -1;
enum { NO_CAP = 3 }; /* qemu-user ignores one */

static void *allocate(size_t bytes)
{
    return json_requests_left-- ? malloc(bytes) : NULL;
}

/* A checkpoint holds its model's source as JSON. */
static void test_jansson(pleat_model *model)
{
    CHECK(pleat_save(model, "whole.h5"));
    pleat_error error;
    int refusals = 0;
    for (; json_requests_left = refusals, !(model = pleat_load("whole.h5", NULL, &error)) && refusals < 999; refusals++)
        CHECK_CONTAINS(error.text, "out of memory");
    CHECK(model && refusals > 2 && json_requests_left >= 0);
    json_requests_left = -1;
    CHECK(pleat_run(model, PLEAT_PREDICT, "jsonl", "[1]") == 1);
    pleat_free(model);
    json_requests_left = 0; /* the program's own use of jansson is as it was */
    CHECK(!json_object());
}

/* In a child whose address space ends `room` bytes from here. 0: it worked; 1: memory ran out. */
static int save_and_load(pleat_model *model, rlim_t room)
{
    int status = -1;
    if (fork()) {
        wait(&status);
        return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    }
    char pages[64] = "";
    FILE *sizes = fopen("/proc/self/statm", "re");
    if (!sizes || !fgets(pages, sizeof pages, sizes))
        _exit(2);
    room += strtoul(pages, NULL, 10) * (rlim_t)getpagesize();
    struct rlimit cap = {room, room};
    if (setrlimit(RLIMIT_AS, &cap) || getrlimit(RLIMIT_AS, &cap) || cap.rlim_cur != room)
        _exit(NO_CAP);
    pleat_error error;
    const char *message = !pleat_save(model, "capped.h5")          ? pleat_message(model)
                          : !pleat_load("capped.h5", NULL, &error) ? error.text
                                                                   : NULL;
    _exit(!message ? 0 : strstr(message, "out of memory") ? 1 : 2);
}

static void test_hdf5(pleat_model *model)
{
    rlim_t room = 0;
    int status;
    while ((status = save_and_load(model, room)) == 1)
        room += 128 << 10;
    CHECK_MESSAGE((room && !status) || status == NO_CAP, "with %lu bytes of room, the status is %d", room, status);
}

int main(void)
{
    if (getenv("PLEAT_SANITIZED")) /* what a failure cuts off is not freed, and sanitizers cannot be capped */
        return 0;
    json_set_alloc_funcs(allocate, free);
    pleat_error error;
    pleat_model *model = pleat_create(&ECHO, NULL, &error);
    REQUIRE(model, error);
    test_hdf5(model);
    test_jansson(model);
    pleat_free(model);
    return check_status();
}
