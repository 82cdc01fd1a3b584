/* Runs a grid. Each thread is a fiber, which runs until it must wait. A warp goes as far as it can before the next one
 * starts, and so does a block, so that a missing barrier shows. */
#include "card.h"

#include <ucontext.h>

enum { STACK_BYTES = (32 << 10) + 64, WARPS = PL_GPU_THREADS / PL_WARP, PATIENCE = 1000 };

typedef enum { READY, AT_BARRIER, AT_WARP, SPINNING, DONE } standing;

typedef struct {
    void *resume[5];
    char *stack;
    standing is;
    int line;
    unsigned long long brought;
} fiber;

typedef struct {
    fiber fibers[PL_GPU_THREADS];
    unsigned long long words[WARPS][PL_WARP];
    int votes;
    unsigned number, wave, barriers;
    unsigned short meetings[WARPS];
    char *shared_end;
} block;

emulator_state running;
static block blocks[MOST_RESIDENT_BLOCKS], *own_block;
static fiber *own;
static void *scheduler[5];
static const work *grid;
static bool progressed;
static unsigned first_wave, last_wave;

static unsigned shuffled(unsigned below)
{
    static unsigned long long state;
    state = (state ? state : (unsigned long long)setting("EMULATOR_SEED", 1)) * 6364136223846793005ULL + 1;
    return (unsigned)(state >> 33) % below;
}

/* The compiler's own jumps are used because swapcontext makes a system call each time. */
__attribute__((noinline)) static void jump(void **to)
{
    __builtin_longjmp(to, 1);
}

__attribute__((noinline)) static void yield(standing is, unsigned long long word, int line)
{
    own->is = is;
    own->brought = word;
    own->line = line;
    if (!__builtin_setjmp(own->resume))
        jump(scheduler);
}

static int barrier(int vote, int line)
{
    yield(AT_BARRIER, vote != 0, line);
    return own_block->votes;
}

static const unsigned long long *sync_warp(unsigned long long word, int line)
{
    yield(AT_WARP, word, line);
    return own_block->words[running.thread.x / PL_WARP];
}

static void spin(void)
{
    yield(SPINNING, 0, 0);
}

static void fence(void)
{
    if (++own_block->wave > last_wave)
        last_wave = own_block->wave;
}

static void note_access(const void *at, size_t bytes, int writes)
{
    const block *b = own_block;
    unsigned short thread = (unsigned short)running.thread.x;
    if ((uintptr_t)at - (uintptr_t)own->stack >= STACK_BYTES && (uintptr_t)at - (uintptr_t)&running >= sizeof running)
        check_access(at, bytes, writes, (uintptr_t)b->shared_end - (uintptr_t)at <= PL_GPU_SHARED_BYTES,
                     (timestamp){b->wave, b->number, b->barriers, thread, b->meetings[thread / PL_WARP]});
}

static void serve(void)
{
    for (;; yield(DONE, 0, 0))
        grid->grid.kernel(grid->grid.argument);
}

static void start(void)
{
    static ucontext_t context;
    own->stack = (char *)map_guarded(STACK_BYTES) - STACK_BYTES;
    getcontext(&context);
    /* Stacks that ended alike would all want the same lines of the cache. */
    context.uc_stack = (stack_t){.ss_sp = own->stack, .ss_size = STACK_BYTES - 64 * (running.thread.x % 64)};
    makecontext(&context, serve, 0);
    setcontext(&context);
}

__attribute__((noinline)) static void give_turn(unsigned thread)
{
    running.thread.x = thread;
    own = &own_block->fibers[thread];
    if (__builtin_setjmp(scheduler))
        return;
    if (own->stack)
        jump(own->resume);
    start();
}

static void check_together(const fiber *fibers, int count, const char *complaint)
{
    for (int i = 1; i < count; i++)
        if (fibers[i].is != fibers->is || fibers[i].line != fibers->line)
            misuse(complaint);
}

/* Returns whether one of its threads waits for another block. */
static bool run_warp(unsigned warp)
{
    fiber *lanes = own_block->fibers + warp * PL_WARP;
    for (;;) {
        bool spins = false, meets = false;
        unsigned mask = shuffled(PL_WARP);
        for (unsigned turn = 0; turn < PL_WARP; turn++) {
            const fiber *f = &lanes[turn ^ mask];
            if (f->is == READY || f->is == SPINNING)
                give_turn(warp * PL_WARP + (turn ^ mask));
            spins |= f->is == SPINNING;
            meets |= f->is == AT_WARP;
        }
        if (!meets)
            return spins;
        check_together(lanes, PL_WARP, "only part of a warp came to a meeting");
        own_block->meetings[warp]++;
        for (int lane = 0; lane < PL_WARP; lane++) {
            own_block->words[warp][lane] = lanes[lane].brought;
            lanes[lane].is = READY;
        }
    }
}

/* Runs it until it ends, or waits for another block. Returns whether it has ended. */
static bool run_block(block *b)
{
    own_block = b;
    running.block.x = b->number;
    running.shared = b->shared_end - (grid->grid.shared_bytes + 15) / 16 * 16;
    for (;; progressed = true) {
        bool spins = false;
        for (unsigned turn = 0, mask = shuffled(WARPS); turn < WARPS; turn++)
            spins |= run_warp(turn ^ mask);
        if (spins)
            return false;
        check_together(b->fibers, PL_GPU_THREADS, "only part of a block came to a barrier");
        if (b->fibers->is == DONE)
            return true;
        b->votes = 0;
        b->barriers++;
        for (fiber *f = b->fibers; f < b->fibers + PL_GPU_THREADS; f++) {
            b->votes |= (int)f->brought;
            f->is = READY;
        }
    }
}

static void begin_block(block *b, unsigned number)
{
    size_t bytes = (grid->grid.shared_bytes + 15) / 16 * 16;
    b->number = number;
    b->wave = first_wave;
    b->shared_end = b->shared_end ? b->shared_end : map_guarded(PL_GPU_SHARED_BYTES);
    memset(b->shared_end - bytes, 0xff, bytes);
    for (fiber *f = b->fibers; f < b->fibers + PL_GPU_THREADS; f++)
        f->is = READY;
}

static void run_together(unsigned count)
{
    block *left[MOST_RESIDENT_BLOCKS];
    for (unsigned i = 0; i < count; i++)
        begin_block(left[i] = &blocks[i], i);
    for (int idle = 0; count; idle = progressed ? 0 : idle + 1) {
        unsigned chosen = shuffled(count);
        progressed = false;
        if (run_block(left[chosen]))
            left[chosen] = left[--count];
        if (idle > PATIENCE * MOST_RESIDENT_BLOCKS)
            misuse("blocks wait for each other for ever");
    }
}

void run_grid(const work *w)
{
    unsigned count = w->grid.blocks;
    running = (emulator_state){.blocks.x = count,
                               .barrier = barrier,
                               .sync_warp = sync_warp,
                               .spin = spin,
                               .fence = fence,
                               .access = note_access};
    grid = w;
    first_wave = ++last_wave;
    if (w->grid.cooperative) {
        run_together(count);
        return;
    }
    for (unsigned turn = 0, first = shuffled(count), backward = shuffled(2); turn < count; turn++) {
        begin_block(blocks, (first + (backward ? count - turn : turn)) % count);
        if (!run_block(blocks))
            misuse("a block waits for another, and the launch is not cooperative");
    }
}
