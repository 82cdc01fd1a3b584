/* A failed allocation lets go of the mutex that was taken inside its guard, and of no other. */
#include "base/memory.h"
#include "check.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static bool is_free(void)
{
    return !pthread_mutex_trylock(&mutex) && !pthread_mutex_unlock(&mutex);
}

static bool run_out(void *context, pl_error *err)
{
    (void)context, (void)err;
    PL_HOLD(&mutex);
    CHECK(!is_free());
    pl_out_of_memory(1);
}

int main(void)
{
    pl_error err;
    CHECK(!pl_guard(run_out, NULL, &err) && is_free());
    {
        PL_HOLD(&mutex);
        CHECK(!pl_guard(run_out, NULL, &err) && !is_free());
    }
    CHECK(is_free());
    return check_status();
}
