#include "batch/trace/tags.h"

#include "batch/graph/graph.h"

/* Takes the text up to the next space off `rest`. */
static pl_str take_word(pl_str *rest)
{
    const char *space = rest->length ? memchr(rest->at, ' ', rest->length) : NULL;
    pl_str word = {rest->at, space ? (size_t)(space - rest->at) : rest->length};
    size_t taken = word.length + (space != NULL);
    *rest = (pl_str){rest->at + taken, rest->length - taken};
    return word;
}

static int32_t find_metric(const pl_model *model, pl_str name)
{
    for (size_t i = 0; i < model->metrics.count; i++)
        if (pl_str_is(name, model->metrics.at[i]))
            return (int32_t)i;
    return -1;
}

static int32_t find_output(const pl_model *model, pl_str name)
{
    for (size_t i = 0; i < model->outputs.count; i++)
        if (pl_str_is(name, model->outputs.at[i].name))
            return (int32_t)i;
    return -1;
}

static int64_t parse_size(const pl_model *model, pl_str text)
{
    int32_t vocab = pl_model_index(model, PL_IS_VOCAB, text);
    return vocab >= 0 ? model->vocabs.at[vocab].size : pl_parse_whole(text);
}

static int32_t parse_type(pl_registry *registry, pl_type_kind kind, int32_t vocab, pl_str text)
{
    pl_shape shape = {0};
    int64_t room = 1;
    while (text.length) {
        int64_t size = parse_size(registry->model, take_word(&text));
        if (size < 0 || shape.rank == PL_MAX_RANK || __builtin_mul_overflow(room, PL_MAX(size, 1), &room))
            return -1;
        shape.dim[shape.rank++] = size;
    }
    return registry->model->bound && room > INT32_MAX ? -1 : pl_registry_type(registry, kind, &shape, vocab);
}

static int32_t resolve(const pl_tags *tags, pl_tag_word word, pl_str detail)
{
    const pl_model *model = tags->registry->model;
    switch (word) {
    case PL_TAG_WHOLE:
    case PL_TAG_NUMBER:
        return PL_NUMBER_TYPE;
    case PL_TAG_ENTRY:
        return pl_model_index(model, PL_IS_VOCAB, detail);
    case PL_TAG_ZERO:
        return PL_ZERO_TYPE;
    case PL_TAG_INDEX:
        return PL_INDEX_TYPE;
    case PL_TAG_ZEROS:
    case PL_TAG_TENSOR:
        return parse_type(tags->registry, PL_TYPE_FLOAT, -1, detail);
    case PL_TAG_LIST:
        return parse_type(tags->registry, PL_TYPE_DATA, -1, detail);
    case PL_TAG_INDICES:
        return parse_type(tags->registry, PL_TYPE_INDEX, -1, detail);
    case PL_TAG_ENTRIES: {
        int32_t vocab = pl_model_index(model, PL_IS_VOCAB, take_word(&detail));
        return vocab < 0 ? -1 : parse_type(tags->registry, PL_TYPE_INDEX, vocab, detail);
    }
    case PL_TAG_CALL:
    case PL_TAG_SEGMENT:
    case PL_TAG_RANKED:
        return (int32_t)tags->tags.count;
    case PL_TAG_LOSS:
        return 0;
    case PL_TAG_METRIC:
        return find_metric(model, detail);
    case PL_TAG_COUNT:
        return -1;
    default:
        return find_output(model, detail);
    }
}

pl_tag *pl_tags_find(pl_tags *tags, pl_str text, pl_error *err)
{
    int32_t number = pl_names_find(&tags->texts, text);
    if (number >= 0)
        return tags->tags.at[number];
    pl_str detail = text;
    pl_str first = take_word(&detail);
    pl_tag_word word = 0;
    while (word < PL_TAG_COUNT && !pl_str_is(first, pl_tag_words[word]))
        word++;
    int32_t which = resolve(tags, word, detail);
    if (which < 0) {
        pl_error_set(err, "the trace has '%.*s', which means nothing to this model", PL_STR_ARG(text));
        return NULL;
    }
    pl_tag *tag = pl_take(&tags->storage, pl_tag, 1);
    pl_names_add(&tags->texts, text);
    *tag = (pl_tag){word, which, pl_last(&tags->texts.names), pl_str_copy(&tags->storage, detail), {.count = -1}};
    pl_push(&tags->tags, tag);
    return tag;
}

bool pl_type_serves(const pl_registry *registry, int32_t given, int32_t wanted)
{
    const pl_type *have = registry->types.at[given];
    const pl_type *want = registry->types.at[wanted];
    if (pl_shape_row_axes(&want->shape)) /* its sizes are checked when a call is bound */
        return have->shape.rank == want->shape.rank;
    return given == PL_ZERO_TYPE || have->size == want->size ||
           (have->kind == PL_TYPE_DATA && pl_model_size_unknown(registry->model, want->size));
}

/* Whether the recipe can be called in the way that the tag says, without reading past any operand. */
static bool can_call(const pl_registry *registry, const pl_recipe *recipe, pl_tag_word word, const int32_t *types,
                     int32_t count)
{
    if (recipe->form == PL_FORM_SEGMENT)
        return word == (recipe->what == PL_SEGMENT_TOP ? PL_TAG_RANKED : PL_TAG_SEGMENT) &&
               pl_type_serves(registry, types[0], recipe->operands[0].type);
    bool ok = word == PL_TAG_CALL && recipe->operand_count == count && recipe->name;
    for (int32_t i = 0; ok && i < count; i++)
        ok = pl_type_serves(registry, types[i], recipe->operands[i].type);
    return ok;
}

static void list_indices(pl_tags *tags, const pl_recipe *recipe, pl_signature *signature)
{
    pl_index_operand *indices = pl_take(&tags->storage, pl_index_operand, signature->count);
    for (int32_t i = 0; i < signature->count; i++) {
        int64_t limit = recipe->operands[i].limit;
        const pl_type *type = tags->registry->types.at[recipe->operands[i].type];
        if (type->kind == PL_TYPE_INDEX && !type->shape.rank)
            indices[signature->index_count++] =
                (pl_index_operand){i, limit ? (int32_t)PL_MIN(limit, INT32_MAX) : PL_LARGEST_WHOLE + 1};
    }
    signature->indices = indices;
}

static void describe_usual_calls(const pl_recipe *recipe, pl_signature *signature)
{
    bool segment = recipe->form == PL_FORM_SEGMENT;
    if (recipe->generic || (segment && recipe->tuple))
        return;
    signature->least = (uint32_t)signature->count;
    signature->choices = segment ? INT32_MAX : 1;
    signature->type_stride = !segment;
    signature->result_count = recipe->result_count;
    signature->results = recipe->results;
}

/* A list from the input was traced before the vocabularies' sizes were known. Always false. */
static bool explain_misfit(const pl_registry *registry, const pl_recipe *recipe, const int32_t *types, int32_t count,
                           pl_error *err)
{
    for (int32_t i = 0; recipe->form != PL_FORM_SEGMENT && count == recipe->operand_count && i < count; i++) {
        const pl_type *given = registry->types.at[types[i]];
        if (given->kind == PL_TYPE_DATA && !pl_type_serves(registry, types[i], recipe->operands[i].type))
            return pl_fail(err, "%s cannot take a list of %lld numbers", recipe->name, (long long)given->size);
    }
    return pl_fail(err, "the trace is damaged: %s cannot take its operands", recipe->name);
}

static bool add_signature(pl_tags *tags, const pl_tag *tag, pl_str key, pl_error *err)
{
    pl_registry *registry = tags->registry;
    const int32_t *types = tags->key.at + 1;
    pl_signature signature = {.count = (int32_t)tags->key.count - 1};
    signature.recipe = pl_recipe_parse(registry, tag->detail, types, signature.count, err);
    if (signature.recipe < 0)
        return false;
    const pl_recipe *recipe = registry->recipes.at[signature.recipe];
    if (!can_call(registry, recipe, tag->word, types, signature.count))
        return explain_misfit(registry, recipe, types, signature.count, err);

    if (tag->word == PL_TAG_CALL)
        list_indices(tags, recipe, &signature);
    describe_usual_calls(recipe, &signature);
    int32_t number = pl_names_add(&tags->keys, key);
    signature.types = (const int32_t *)(const void *)tags->keys.names.at[number].at + 1;
    pl_push(&tags->signatures, signature);
    return true;
}

bool pl_tags_sign(pl_tags *tags, pl_tag *tag, const int32_t *types, int32_t count, pl_error *err)
{
    tags->key.count = 0;
    pl_push(&tags->key, tag->which);
    pl_append(&tags->key, types, (size_t)count);
    pl_str key = {(const char *)tags->key.at, tags->key.count * sizeof(int32_t)};
    int32_t number = pl_names_find(&tags->keys, key);
    if (number < 0 && !add_signature(tags, tag, key, err))
        return false;
    tag->last = number < 0 ? pl_last(&tags->signatures) : tags->signatures.at[number];
    return true;
}

void pl_tags_free(pl_tags *tags)
{
    pl_names_free(&tags->texts);
    pl_names_free(&tags->keys);
    pl_release(&tags->tags);
    pl_release(&tags->signatures);
    pl_release(&tags->key);
    pl_arena_free(&tags->storage);
}
