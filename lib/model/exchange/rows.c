#include "model/exchange/rows.h"

void pl_gather(const pl_tensor *from, const int32_t *const sources[PL_MAX_RANK], const pl_shape *shape, float *weights)
{
    /* Trailing axes that keep their places move as one run. */
    int64_t axes = shape->rank;
    int64_t run = 1;
    while (axes && !sources[axes - 1])
        run *= shape->dim[--axes];
    for (int64_t i = 0, runs = pl_shape_size(shape) / run; i < runs; i++) {
        int64_t start = 0;
        int64_t stride = run;
        for (int64_t axis = axes - 1, rest = i; axis >= 0 && start >= 0; rest /= shape->dim[axis--]) {
            int64_t place = rest % shape->dim[axis];
            place = sources[axis] ? sources[axis][place] : place;
            start = place < 0 ? -1 : start + place * stride;
            stride *= from->shape.dim[axis];
        }
        if (start >= 0)
            memcpy(weights + i * run, from->values + start, (size_t)run * sizeof(float));
    }
}

int64_t pl_match_words(const pl_names *ours, const pl_names *theirs, int32_t otherwise, pl_ints *sources)
{
    int64_t found = 0;
    sources->count = 0;
    pl_each(word, &ours->names) {
        int32_t row = pl_names_find(theirs, *word);
        found += row >= 0;
        pl_push(sources, row >= 0 ? row : otherwise);
    }
    return found;
}

bool pl_carry_param(const pl_checkpoint *old, pl_checkpoint *checkpoint, const pl_param *param, bool as_unknown)
{
    int32_t number = pl_model_index(old->model, PL_IS_PARAM, pl_str_of(param->name));
    const pl_param *before = number < 0 ? NULL : &old->model->params.at[number];
    bool fits = before && before->shape.rank == param->shape.rank;
    pl_ints lists[PL_MAX_RANK] = {0};
    const int32_t *sources[PL_MAX_RANK] = {0};
    for (int axis = 0; fits && axis < param->shape.rank; axis++) {
        int32_t ours = param->axis_vocab[axis];
        int32_t theirs = before->axis_vocab[axis];
        if (ours < 0 || theirs < 0) {
            fits = before->shape.dim[axis] == param->shape.dim[axis];
            continue;
        }
        int32_t otherwise = as_unknown && !old->model->vocabs.at[theirs].closed ? 0 : -1;
        fits = pl_match_words(&checkpoint->vocabs[ours], &old->vocabs[theirs], otherwise, &lists[axis]) > 0;
        sources[axis] = lists[axis].at;
    }
    if (fits)
        pl_gather(&(pl_tensor){before->shape, pl_weights_of(old, before)}, sources, &param->shape,
                  pl_weights_of(checkpoint, param));
    for (int i = 0; fits && i < PL_MAX_MOMENTS; i++) {
        if (!old->moments[i].at)
            continue;
        pl_floats_reserve(&checkpoint->moments[i], (size_t)checkpoint->model->weight_count);
        pl_gather(&(pl_tensor){before->shape, old->moments[i].at + before->offset}, sources, &param->shape,
                  checkpoint->moments[i].at + param->offset);
    }
    for (int axis = 0; axis < PL_MAX_RANK; axis++)
        pl_release(&lists[axis]);
    return fits;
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
    bool ok = other != NULL;
    pl_optimizer_forget(checkpoint);
    for (size_t i = 0; ok && i < model->params.count; i++)
        ok = pl_carry_param(checkpoint, other, &model->params.at[i], false) ||
             pl_fail(err, "words cannot be added, as a size of %s is computed from their number",
                     model->params.at[i].name);
    if (ok) {
        pl_checkpoint old = *checkpoint;
        checkpoint->model = other->model;
        checkpoint->vocabs = other->vocabs;
        checkpoint->weights = other->weights;
        other->model = old.model;
        other->vocabs = old.vocabs;
        other->weights = old.weights;
    }
    pl_checkpoint_free(other);
    return ok;
}
