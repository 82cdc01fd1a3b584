#include "io/read/sentence.h"

#include "io/read/words.h"

const pl_str pl_token_keys[PL_TOKEN_FIELDS] = {
    PL_LITERAL("id"),   PL_LITERAL("form"),  PL_LITERAL("lemma"),    PL_LITERAL("upos"),
    PL_LITERAL("xpos"), PL_LITERAL("feats"), PL_LITERAL("head"),     PL_LITERAL("deprel"),
    PL_LITERAL("deps"), PL_LITERAL("misc"),  PL_LITERAL("children"),
};
const pl_str pl_source_keys[PL_SOURCE_FIELDS] = {PL_LITERAL("columns"), PL_LITERAL("lines")};
static const pl_str sentence_keys[PL_SENTENCE_FIELDS] = {PL_LITERAL("tokens"), PL_LITERAL("roots"),
                                                         PL_LITERAL("sent_id"), PL_LITERAL("text")};

static pl_value null_record(pl_arena *arena, const pl_str *keys, size_t count)
{
    pl_value record = pl_record_of(arena, keys, count);
    memset(record.record->fields, 0, count * sizeof(pl_value));
    return record;
}

pl_value pl_token_new(pl_arena *arena, const pl_str *keys, size_t key_count, size_t id)
{
    pl_value token = null_record(arena, keys, key_count);
    token.record->fields[PL_TOKEN_ID] = pl_number((double)id);
    return token;
}

/* -1 where it has none. */
static int64_t head_of(pl_value tokens, int64_t id)
{
    pl_value head = tokens.items[id - 1].record->fields[PL_TOKEN_HEAD];
    return head.kind == PL_NUMBER ? (int64_t)head.number : -1;
}

/* Climbs from each token until it meets an earlier climb, so it is linear. Returns an id in a cycle, or 0. */
static int64_t find_cycle(pl_value tokens, pl_arena *arena)
{
    uint32_t *climbed_from = pl_take_zeroed(arena, uint32_t, (size_t)tokens.length + 1);
    for (uint32_t start = 1; start <= tokens.length; start++) {
        int64_t id = start;
        for (; id > 0 && !climbed_from[id]; id = head_of(tokens, id))
            climbed_from[id] = start;
        if (id > 0 && climbed_from[id] == start)
            return id;
    }
    return 0;
}

static pl_value *dependants(pl_value sentence, int64_t head)
{
    pl_value *fields = sentence.record->fields;
    return head ? &fields[PL_SENTENCE_TOKENS].items[head - 1].record->fields[PL_TOKEN_CHILDREN]
                : &fields[PL_SENTENCE_ROOTS];
}

static void link_tokens(pl_value sentence, pl_value tokens, pl_arena *arena)
{
    for (int64_t id = 1; id <= tokens.length; id++)
        if (head_of(tokens, id) >= 0)
            dependants(sentence, head_of(tokens, id))->length++;
    for (int64_t head = 0; head <= tokens.length; head++) {
        pl_value *list = dependants(sentence, head);
        *list = pl_list(arena, list->length);
        list->length = 0;
    }
    for (int64_t id = 1; id <= tokens.length; id++)
        if (head_of(tokens, id) >= 0) {
            pl_value *list = dependants(sentence, head_of(tokens, id));
            list->items[list->length++] = pl_number((double)(id - 1));
        }
}

bool pl_sentence_new(pl_value tokens, pl_arena *arena, pl_value *sentence, size_t *culprit, pl_error *err)
{
    for (*culprit = 0; *culprit < tokens.length; ++*culprit) {
        long long head = head_of(tokens, (int64_t)*culprit + 1);
        if (head > tokens.length)
            return pl_fail(err, "token %zu has the head %lld, but there are only %u tokens", *culprit + 1, head,
                           tokens.length);
    }
    int64_t in_cycle = find_cycle(tokens, arena);
    if (in_cycle) {
        *culprit = (size_t)in_cycle - 1;
        return pl_fail(err, "the heads form a cycle through token %lld", (long long)in_cycle);
    }
    *sentence = null_record(arena, sentence_keys, PL_SENTENCE_FIELDS);
    sentence->record->fields[PL_SENTENCE_TOKENS] = tokens;
    link_tokens(*sentence, tokens, arena);
    return true;
}
