/* The card's memory, and copies to and from it. The host learns of a bad index when it next reads. */
#include "engine/cuda/state.h"

enum { MOST_PAYLOAD_BYTES = 4 << 20 }; /* more is copied directly */

bool pl_cuda_ok(pl_cuda *cuda, pl_error *err)
{
    if (cuda->gpu.status) { /* what was recorded since may name memory that was refused */
        pl_queue_flush(&cuda->queue);
        cuda->unchecked.count = 0;
        cuda->gradients_zero = cuda->has_gradients = false;
    }
    return pl_gpu_ok(&cuda->gpu, err);
}

pl_gpu_address pl_cuda_reserve(pl_cuda *cuda, pl_cuda_buffer buffer, size_t bytes)
{
    if (bytes > cuda->buffers[buffer].capacity) /* the commands so far have its old address */
        pl_queue_flush(&cuda->queue);
    bool keep = buffer == PL_BUFFER_MEMORY || buffer == PL_BUFFER_INDEX;
    return pl_gpu_reserve(&cuda->gpu, &cuda->buffers[buffer], bytes, keep);
}

static void copy_words(pl_cuda *cuda, pl_gpu_copy copy, const void *payload, size_t bytes)
{
    copy.words = (int64_t)(bytes / sizeof(uint32_t));
    if (bytes)
        pl_queue_add(&cuda->queue, &cuda->common[PL_GPU_copy_words], pl_blocks_for(copy.words, PL_GPU_CHUNK), payload,
                     payload ? bytes : 0)
            ->copy = copy;
}

void pl_cuda_write(pl_cuda *cuda, pl_gpu_address to, const void *from, size_t bytes)
{
    if (bytes <= MOST_PAYLOAD_BYTES) {
        copy_words(cuda, (pl_gpu_copy){.to = to}, from, bytes);
        return;
    }
    pl_queue_flush(&cuda->queue);
    pl_gpu_write(&cuda->gpu, to, from, bytes);
}

void pl_cuda_fill(pl_cuda *cuda, pl_gpu_address to, uint32_t word, size_t bytes)
{
    copy_words(cuda, (pl_gpu_copy){.to = to, .filler = word}, NULL, bytes);
}

pl_gpu_address pl_cuda_sort(pl_cuda *cuda, pl_gpu_address words, int32_t count)
{
    pl_gpu_sort pass = {words, words + (uint64_t)count * sizeof(uint64_t), count, 1};
    for (int64_t run = 1; run < count; run = pl_cuda_next_run(run)) {
        pass.run = (int32_t)run;
        pl_cuda_add(cuda, PL_GPU_merge_runs, pl_blocks_for(count, PL_GPU_THREADS))->sort = pass;
        cuda->queue.wave++;
        pass = (pl_gpu_sort){pass.to, pass.from, count, 0};
    }
    return pass.from;
}

/* Gives NULL after a failure. */
static const char *fetch(pl_cuda *cuda, pl_gpu_address from, size_t bytes)
{
    pl_queue_flush(&cuda->queue);
    pl_queue_fence(&cuda->queue);
    pl_gpu_request(&cuda->gpu, from, bytes);
    pl_gpu_wait(&cuda->gpu);
    return cuda->gpu.status ? NULL : cuda->gpu.incoming.at;
}

void pl_cuda_read(pl_cuda *cuda, void *to, pl_gpu_address from, size_t bytes)
{
    const char *fetched = bytes ? fetch(cuda, from, bytes) : NULL;
    if (fetched)
        memcpy(to, fetched, bytes);
}

static void gather(pl_cuda *cuda, pl_gpu_address from, pl_gpu_address to)
{
    int64_t longest = 0;
    int32_t team = 1;
    for (size_t i = 0; i < cuda->runs.count; i++)
        longest = PL_MAX(longest, cuda->runs.at[i].size);
    while (team < PL_MIN(longest, PL_GPU_THREADS))
        team *= 2;
    int64_t count = (int64_t)cuda->runs.count;
    pl_queue_fence(&cuda->queue);
    if (count)
        pl_queue_add(&cuda->queue, &cuda->common[PL_GPU_copy_runs], pl_blocks_for(count, PL_GPU_THREADS / team),
                     cuda->runs.at, cuda->runs.count * sizeof *cuda->runs.at)
            ->gather = (pl_gpu_gather){from, to, (int32_t)count, team};
}

static bool explain_fault(pl_cuda *cuda, pl_gpu_fault found, pl_fault *fault, pl_error *err)
{
    const pl_cuda_unchecked *launch = &pl_last(&cuda->unchecked);
    cuda->unchecked.count = 0;
    if (!found.position)
        return true;
    pl_cuda_fill(cuda, cuda->buffers[PL_BUFFER_FAULT].at, 0, sizeof found);
    pl_queue_flush(&cuda->queue);
    pl_queue_fence(&cuda->queue);
    if (!fault) /* its batch was dropped, and its kernels may be gone */
        return false;
    uint32_t call = (uint32_t)(~found.position >> 32);
    while (launch > cuda->unchecked.at && launch->calls_before > call)
        launch--;
    pl_ref ref = pl_pass_of(launch->stage, launch->backward)->ops.at[(uint32_t)~found.position];
    *fault = (pl_fault){launch->launch, (int32_t)(call - launch->calls_before), ref};
    const pl_op *op = &launch->stage->program.ops.at[ref];
    float index;
    memcpy(&index, &(uint32_t){(uint32_t)~found.index}, sizeof index);
    return op->code == PL_OP_REQUIRE ? pl_fail(err, "%s", op->message)
                                     : pl_index_fails(err, index, (uint32_t)~found.limit);
}

bool pl_cuda_gather(pl_cuda *cuda, pl_gpu_address from, float *values, pl_fault *fault, pl_error *err)
{
    pl_gpu_fault found;
    size_t bytes = cuda->runs.count ? (size_t)(pl_last(&cuda->runs).to + pl_last(&cuda->runs).size) * sizeof(float) : 0;
    size_t fault_bytes = cuda->unchecked.count ? sizeof found : 0;
    if (!bytes && !fault_bytes)
        return pl_cuda_ok(cuda, err);
    pl_gpu_address flat = pl_cuda_reserve(cuda, PL_BUFFER_FLAT, bytes + fault_bytes);
    gather(cuda, from, flat);
    copy_words(cuda, (pl_gpu_copy){.to = flat + bytes, .from = cuda->buffers[PL_BUFFER_FAULT].at}, NULL, fault_bytes);
    const char *fetched = fetch(cuda, flat, bytes + fault_bytes);
    if (!fetched)
        return pl_cuda_ok(cuda, err);
    if (bytes)
        memcpy(values, fetched, bytes);
    memcpy(&found, fetched + bytes, fault_bytes);
    return !fault_bytes || explain_fault(cuda, found, fault, err);
}

bool pl_cuda_check_launches(pl_cuda *cuda, pl_fault *fault, pl_error *err)
{
    float none;
    cuda->runs.count = 0;
    return pl_cuda_gather(cuda, 0, &none, fault, err);
}

/* A long run is cut, so that several blocks copy it. */
static void take_runs(pl_cuda *cuda, const int64_t *runs, size_t count)
{
    int64_t total = 0;
    cuda->runs.count = 0;
    for (size_t i = 0; i < count; total += runs[2 * i++ + 1])
        for (int64_t done = 0, size = runs[2 * i + 1]; done < size; done += PL_GPU_CHUNK)
            pl_push(&cuda->runs, (pl_gpu_run){runs[2 * i] + done, total + done, PL_MIN(size - done, PL_GPU_CHUNK)});
}

bool pl_cuda_read_runs(pl_device *device, const int64_t *runs, size_t count, float *values, pl_error *err)
{
    pl_cuda *cuda = (pl_cuda *)device;
    take_runs(cuda, runs, count);
    return pl_cuda_gather(cuda, cuda->buffers[PL_BUFFER_MEMORY].at, values, &device->late_fault, err);
}

bool pl_cuda_copy_runs(pl_device *device, const int64_t *runs, size_t count, int64_t to, pl_error *err)
{
    pl_cuda *cuda = (pl_cuda *)device;
    take_runs(cuda, runs, count);
    gather(cuda, cuda->buffers[PL_BUFFER_MEMORY].at, pl_cuda_at(cuda, PL_BUFFER_MEMORY, float, to));
    pl_queue_fence(&cuda->queue);
    return pl_cuda_ok(cuda, err);
}
