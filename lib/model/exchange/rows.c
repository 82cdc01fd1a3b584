#include "model/exchange/rows.h"

void pl_scatter(const pl_tensor *from, const int32_t *const places[PL_MAX_RANK], const pl_shape *shape, float *weights)
{
    /* Trailing axes that keep both their places and their length move as one run. */
    int64_t axes = shape->rank;
    int64_t run = 1;
    while (axes && !places[axes - 1] && shape->dim[axes - 1] == from->shape.dim[axes - 1])
        run *= shape->dim[--axes];
    for (int64_t i = 0, runs = pl_shape_size(&from->shape) / run; i < runs; i++) {
        int64_t start = 0;
        int64_t stride = run;
        for (int64_t axis = axes - 1, rest = i; axis >= 0 && start >= 0; rest /= from->shape.dim[axis--]) {
            int64_t place = rest % from->shape.dim[axis];
            place = places[axis] ? places[axis][place] : place;
            start = place < 0 ? -1 : start + place * stride;
            stride *= shape->dim[axis];
        }
        if (start >= 0)
            memcpy(weights + start, from->values + i * run, (size_t)run * sizeof(float));
    }
}

static bool copy_old_weights(const pl_checkpoint *old, const pl_checkpoint *grown, pl_error *err)
{
    static const int32_t *const same_places[PL_MAX_RANK] = {0};
    for (size_t i = 0; i < old->model->params.count; i++) {
        const pl_param *before = &old->model->params.at[i];
        const pl_param *after = &grown->model->params.at[i];
        for (int axis = 0; axis < before->shape.rank; axis++)
            if (before->axis_vocab[axis] < 0 && before->shape.dim[axis] != after->shape.dim[axis])
                return pl_fail(err, "words cannot be added, as a size of %s is computed from their number",
                               before->name);
        pl_scatter(&(pl_tensor){before->shape, pl_weights_of(old, before)}, same_places, &after->shape,
                   pl_weights_of(grown, after));
    }
    return true;
}

bool pl_checkpoint_add_words(pl_checkpoint *checkpoint, int32_t vocab, const pl_names *words, uint64_t seed,
                             pl_error *err)
{
    pl_model *model = pl_model_load(&checkpoint->model->source, err);
    if (!model)
        return false;
    pl_names *vocabs = pl_new(pl_names, model->vocabs.count);
    for (size_t i = 0; i < model->vocabs.count; i++)
        pl_each(word, &checkpoint->vocabs[i].names)
            pl_names_add(&vocabs[i], *word);
    pl_each(word, &words->names)
        pl_names_add(&vocabs[vocab], *word);
    pl_checkpoint *other = pl_checkpoint_new(model, vocabs, seed, err);
    bool ok = other && copy_old_weights(checkpoint, other, err);
    if (ok) {
        pl_checkpoint old = *checkpoint;
        checkpoint->model = other->model;
        checkpoint->vocabs = other->vocabs;
        checkpoint->weights = other->weights;
        other->model = old.model;
        other->vocabs = old.vocabs;
        other->weights = old.weights;
        pl_optimizer_forget(checkpoint);
    }
    pl_checkpoint_free(other);
    return ok;
}
