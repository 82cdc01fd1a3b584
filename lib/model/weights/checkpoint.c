/* Checkpoints in memory. checkpoint_file.c stores them. */
#include "model/weights/checkpoint.h"

#include "base/hash.h"

#include <math.h>

enum { READABLE_PADDING = 16 };

/* Uniform in (-1, 1), from 23 bits, so that it is exact. */
static float signed_unit(uint32_t bits)
{
    return ((float)(bits >> 9) + 0.5F) * 0x1p-22F - 1;
}

static double glorot_bound(const pl_shape *shape)
{
    int64_t fan_in = shape->rank > 0 ? shape->dim[shape->rank - 1] : 1;
    int64_t fan_out = shape->rank > 1 ? shape->dim[shape->rank - 2] : 1;
    return sqrt(6 / (double)(fan_in + fan_out));
}

/* Each draw makes two weights. */
void pl_checkpoint_draw(pl_checkpoint *checkpoint, const pl_param *param, uint64_t seed)
{
    float *weights = pl_weights_of(checkpoint, param);
    int64_t count = pl_shape_size(&param->shape);
    float size = (float)(param->init == PL_INIT_GLOROT ? glorot_bound(&param->shape) : param->init_value);
    if (param->init == PL_INIT_CONSTANT) {
        for (int64_t i = 0; size != 0 && i < count; i++)
            weights[i] = size;
        return;
    }
    uint64_t key = pl_random(seed, pl_hash_bytes(param->name, strlen(param->name)));
    for (int64_t i = 0; i < count; i += 2) {
        uint64_t bits = pl_random(key, (uint64_t)i);
        float first = signed_unit((uint32_t)bits);
        float second = signed_unit((uint32_t)(bits >> 32));
        if (param->init == PL_INIT_NORMAL) { /* Box and Muller's method */
            float radius = sqrtf(-2 * logf(fabsf(first)));
            first = radius * cosf((float)M_PI * second);
            second = radius * sinf((float)M_PI * second);
        }
        weights[i] = size * first;
        if (i + 1 < count)
            weights[i + 1] = size * second;
    }
}

bool pl_checkpoint_bind(pl_checkpoint *checkpoint, pl_error *err)
{
    if (!pl_model_bind(checkpoint->model, checkpoint->vocabs, err))
        return false;
    pl_floats_reserve(&checkpoint->weights, (size_t)checkpoint->model->weight_count + READABLE_PADDING);
    pl_optimizer_init(checkpoint);
    return true;
}

pl_checkpoint *pl_checkpoint_new(pl_model *model, pl_names *vocabs, uint64_t seed, pl_error *err)
{
    pl_checkpoint *checkpoint = pl_new(pl_checkpoint, 1);
    *checkpoint = (pl_checkpoint){.model = model, .vocabs = vocabs};
    if (!pl_checkpoint_bind(checkpoint, err)) {
        pl_checkpoint_free(checkpoint);
        return NULL;
    }
    pl_each(param, &model->params)
        pl_checkpoint_draw(checkpoint, param, seed);
    return checkpoint;
}

bool pl_checkpoint_fits(const pl_checkpoint *checkpoint, const pl_model *model, const char *label, pl_error *err)
{
    return pl_model_same(model, label, checkpoint->model, "the checkpoint", err) ||
           pl_fail(err, "%s; `checkpoint remodel` moves a checkpoint to an edited model", err->text);
}

uint64_t pl_vocabs_hash(const pl_model *model)
{
    uint64_t hash = 0;
    pl_each(vocab, &model->vocabs) {
        hash = pl_hash_step(hash, (uint64_t)vocab->size);
        if (vocab->entries)
            pl_each(entry, &vocab->entries->names)
                hash = pl_hash_step(hash, pl_hash_bytes(entry->at, entry->length));
    }
    return hash;
}

uint64_t pl_checkpoint_hash(const pl_checkpoint *checkpoint)
{
    uint64_t hash = pl_vocabs_hash(checkpoint->model);
    pl_each(param, &checkpoint->model->params) {
        size_t bytes = (size_t)pl_shape_size(&param->shape) * sizeof(float);
        hash = pl_hash_step(hash, pl_hash_bytes(pl_weights_of(checkpoint, param), bytes));
    }
    return hash;
}

void pl_checkpoint_free(pl_checkpoint *checkpoint)
{
    if (!checkpoint)
        return;
    for (size_t i = 0; checkpoint->vocabs && i < checkpoint->model->vocabs.count; i++)
        pl_names_free(&checkpoint->vocabs[i]);
    free(checkpoint->vocabs);
    if (checkpoint->model)
        pl_model_free(checkpoint->model);
    pl_floats_free(&checkpoint->weights);
    pl_optimizer_forget(checkpoint);
    pl_optimizer_free(&checkpoint->optimizer);
    free(checkpoint->training);
    pl_header_free(&checkpoint->folder);
    free(checkpoint);
}
