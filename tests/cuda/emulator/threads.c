/* Each thread of a block is a fiber, which runs until it meets a barrier or a shuffle. With EMULATOR_REVERSED, blocks
 * and threads take their turns in the opposite order, so a missing barrier or a race changes the result. */
#include "threads.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

enum { STACK_BYTES = 64 << 10 };

typedef enum { READY, AT_BARRIER, AT_SHUFFLE, DONE } standing;

typedef struct {
    void *resume[5];
    bool started;
    standing is;
    unsigned brought, given;
    int distance;
} fiber;

static emulator_state state;
static fiber fibers[MOST_THREADS];
static char stacks[MOST_THREADS][STACK_BYTES];
static void *scheduler[5];
static emulator_entry *kernel;
static void *kernel_argument;

void misuse(const char *what)
{
    fprintf(stderr, "emulated CUDA: %s\n", what);
    abort();
}

/* The compiler's own jumps are used because swapcontext makes a system call each time. */
__attribute__((noinline)) static void jump(void **to)
{
    __builtin_longjmp(to, 1);
}

__attribute__((noinline)) static unsigned yield(standing is, unsigned word)
{
    fibers[state.thread.x].is = is;
    fibers[state.thread.x].brought = word;
    if (!__builtin_setjmp(fibers[state.thread.x].resume))
        jump(scheduler);
    return fibers[state.thread.x].given;
}

static int barrier(int vote)
{
    return (int)yield(AT_BARRIER, vote != 0);
}

static unsigned shuffle(unsigned word, int distance)
{
    fibers[state.thread.x].distance = distance;
    return yield(AT_SHUFFLE, word);
}

static void serve(void)
{
    for (;; yield(DONE, 0))
        kernel(&state, kernel_argument);
}

static void start(unsigned thread)
{
    static ucontext_t context;
    fibers[thread].started = true;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stacks[thread], .ss_size = STACK_BYTES};
    makecontext(&context, serve, 0);
    setcontext(&context);
}

__attribute__((noinline)) static void give_turn(unsigned thread)
{
    state.thread.x = thread;
    if (__builtin_setjmp(scheduler))
        return;
    if (fibers[state.thread.x].started)
        jump(fibers[state.thread.x].resume);
    start(state.thread.x);
}

static bool finish_shuffles(unsigned threads)
{
    bool any = false;
    for (fiber *warp = fibers; warp < fibers + threads; warp += WARP) {
        for (int lane = 1; lane < WARP; lane++)
            if ((warp[lane].is == AT_SHUFFLE) != (warp->is == AT_SHUFFLE))
                misuse("only part of a warp came to a shuffle");
        if (warp->is != AT_SHUFFLE)
            continue;
        any = true;
        for (int lane = 0; lane < WARP; lane++) {
            warp[lane].given = warp[lane ^ warp[lane].distance].brought;
            warp[lane].is = READY;
        }
    }
    return any;
}

static bool finish_barrier(unsigned threads)
{
    unsigned votes = 0;
    for (fiber *f = fibers; f < fibers + threads; f++) {
        if (f->is != fibers->is)
            misuse("only part of a block came to a barrier");
        votes |= f->brought;
    }
    bool goes_on = fibers->is == AT_BARRIER;
    for (fiber *f = fibers; f < fibers + threads; f++) {
        f->given = votes;
        f->is = READY;
    }
    return goes_on;
}

void run_grid(emulator_entry *entry, unsigned blocks, unsigned threads, void *argument)
{
    bool reversed = getenv("EMULATOR_REVERSED");
    state = (emulator_state){.threads.x = threads, .barrier = barrier, .shuffle = shuffle};
    kernel = entry;
    kernel_argument = argument;
    for (unsigned block = 0; block < blocks; block++) {
        state.block.x = reversed ? blocks - 1 - block : block;
        do {
            for (unsigned turn = 0; turn < threads; turn++)
                if (fibers[reversed ? threads - 1 - turn : turn].is == READY)
                    give_turn(reversed ? threads - 1 - turn : turn);
        } while (finish_shuffles(threads) || finish_barrier(threads));
    }
}
