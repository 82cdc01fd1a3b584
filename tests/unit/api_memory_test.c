/* Memory that runs out inside HDF5 is an error like any other to a caller of the C interface. */
#include "check.h"
#include "pleat.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static const pleat_source ECHO = {.text = "param w[512, 512]\ndef main(x) { output x = x }"};
enum { NO_CAP = 3 }; /* qemu-user ignores one */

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
    pleat_error error;
    pleat_model *model = pleat_create(&ECHO, NULL, &error);
    REQUIRE(model, error);
    test_hdf5(model);
    pleat_free(model);
    return check_status();
}
