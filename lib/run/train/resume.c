/* The state is a JSON object. Floats are stored as the whole numbers that have their bits, as they must come back
 * exactly and need not be finite. */
#include "run/train/resume.h"

#include "base/descriptor.h"
#include "base/hash.h"
#include "base/json.h"
#include "run/train/train.h"

#include <inttypes.h>

typedef enum { WHOLE, FLAG } member_type; /* 64 bits of any type, or a bool */

#define MEMBER(name, type, field)                   \
    {                                               \
        name, type, offsetof(pl_train_state, field) \
    }
static const struct {
    const char *name;
    member_type type;
    size_t offset;
} members[] = {
    MEMBER("seed", WHOLE, order.seed),
    MEMBER("batch", WHOLE, order.batch),
    MEMBER("max_calls", WHOLE, order.max_calls),
    MEMBER("examples", WHOLE, order.examples),
    MEMBER("data", WHOLE, order.data),
    MEMBER("shuffle", FLAG, order.shuffle),
    MEMBER("by_length", FLAG, order.by_length),
    MEMBER("best_basis", WHOLE, best.basis),
    MEMBER("best_score", WHOLE, best.score),
    MEMBER("best_misses", WHOLE, best.misses),
    MEMBER("unfinished", FLAG, unfinished),
    MEMBER("epoch_steps", WHOLE, epoch.steps),
    MEMBER("epoch_bytes", WHOLE, epoch.bytes),
    MEMBER("epoch_rate", WHOLE, epoch.rate),
    MEMBER("epoch_lacking", FLAG, epoch.lacking),
};

static void put_whole(pl_bytes *out, const void *bits, size_t size)
{
    int64_t wide;
    uint32_t narrow;
    memcpy(size == sizeof wide ? (void *)&wide : (void *)&narrow, bits, size);
    pl_printf(out, "%" PRId64, size == sizeof wide ? wide : (int64_t)narrow);
}

static void put_list(pl_bytes *out, const char *name, const void *items, size_t count, size_t size)
{
    pl_put_json_key(out, name);
    pl_printf(out, "[");
    for (size_t i = 0; i < count; i++) {
        pl_put(out, pl_str_of(i ? "," : ""));
        put_whole(out, (const char *)items + i * size, size);
    }
    pl_printf(out, "]");
}

static void put_summary(pl_bytes *out, const char *name, const pl_summary *summary)
{
    pl_doubles packed = {0};
    pl_summary_pack(&packed, summary);
    put_list(out, name, packed.at, packed.count, sizeof(double));
    pl_release(&packed);
}

static void put_epoch(pl_bytes *out, const pl_train_state *state, const pl_journal_floats *entries)
{
    const pl_train_epoch *epoch = &state->epoch;
    put_summary(out, "summary", &epoch->summary);
    put_summary(out, "recent", &epoch->recent);
    put_list(out, "examples_by_rank", epoch->examples_by_rank.at, epoch->examples_by_rank.count, sizeof(int64_t));
    if (!entries)
        return;
    put_summary(out, "batch_summary", &epoch->batch);
    pl_put_json_number(out, "stretches", (double)state->journal.stretches);
    put_list(out, "journal", entries->at, entries->count, sizeof(float));
}

/* Totals, a journal and a best score hold only for the weights and the model that made them. */
static uint64_t hash_of_maker(const pl_checkpoint *checkpoint)
{
    pl_bytes source = {0};
    pl_source_put_json(&source, &checkpoint->model->source);
    uint64_t hash = pl_hash_step(pl_checkpoint_hash(checkpoint), pl_hash_bytes(source.at, source.count));
    pl_release(&source);
    return hash;
}

void pl_train_state_write(const pl_train_state *state, const pl_journal_floats *entries, pl_checkpoint *checkpoint)
{
    pl_bytes text = {0};
    pl_printf(&text, "{");
    for (size_t i = 0; i < PL_COUNT(members); i++) {
        const void *field = (const char *)state + members[i].offset;
        pl_put_json_key(&text, members[i].name);
        if (members[i].type == FLAG)
            pl_printf(&text, *(const bool *)field ? "true" : "false");
        else
            put_whole(&text, field, sizeof(int64_t));
    }
    bool begun = checkpoint->batches_into_epoch || entries;
    if (begun)
        put_epoch(&text, state, entries);
    if (begun || state->best.basis) {
        pl_put_json_key(&text, "weights");
        put_whole(&text, &(uint64_t){hash_of_maker(checkpoint)}, sizeof(uint64_t));
    }
    pl_printf(&text, "}");
    free(checkpoint->training);
    checkpoint->training = text.at;
}

/* These leave the target as it is if the member is absent, and are false if it has another form. */
static bool take_whole(const pl_value *value, void *bits, size_t size)
{
    int64_t wide;
    if (!value || !pl_value_whole(*value, &wide))
        return !value;
    uint32_t narrow = (uint32_t)wide;
    memcpy(bits, size == sizeof wide ? (void *)&wide : (void *)&narrow, size);
    return true;
}

static const pl_value *member_of(pl_value root, const char *name)
{
    return pl_field(root, pl_str_of(name));
}

#define TAKE_LIST(root, name, vec)                                                                  \
    ({                                                                                              \
        const pl_value *list_ = member_of(root, name);                                              \
        bool ok_ = !list_ || list_->kind == PL_LIST;                                                \
        for (uint32_t i_ = 0; ok_ && list_ && i_ < list_->length; i_++)                             \
            ok_ = take_whole(&list_->items[i_], pl_extend(vec, 1), sizeof(__typeof__(*(vec)->at))); \
        ok_;                                                                                        \
    })

static bool take_summary(pl_value root, const char *name, const pl_model *model, pl_summary *summary)
{
    pl_doubles packed = {0};
    bool ok = TAKE_LIST(root, name, &packed) &&
              (!packed.count || pl_summary_add_packed(summary, model, packed.at, packed.count));
    pl_release(&packed);
    return ok;
}

static bool take_members(pl_value root, pl_train_state *state)
{
    bool ok = root.kind == PL_RECORD;
    for (size_t i = 0; ok && i < PL_COUNT(members); i++) {
        void *field = (char *)state + members[i].offset;
        const pl_value *value = member_of(root, members[i].name);
        if (members[i].type == WHOLE)
            ok = take_whole(value, field, sizeof(int64_t));
        else if (value && (ok = value->kind == PL_BOOL))
            *(bool *)field = value->number != 0;
    }
    return ok && state->order.batch >= 0 && state->order.max_calls >= 0;
}

/* The first release stored "reads" and "carried" in place of the journal's entries. */
static bool take_journal(pl_value root, pl_journal *journal)
{
    pl_journal_floats entries = {0};
    bool ok = take_whole(member_of(root, "stretches"), &journal->stretches, sizeof(int64_t)) &&
              TAKE_LIST(root, "reads", &journal->reads) && TAKE_LIST(root, "carried", &journal->carried) &&
              TAKE_LIST(root, "journal", &entries) && pl_journal_take(journal, entries.at, entries.count);
    pl_release(&entries);
    return ok && journal->stretches >= 0;
}

static bool take_epoch(pl_value root, const pl_model *model, pl_train_epoch *epoch)
{
    return take_summary(root, "summary", model, &epoch->summary) &&
           take_summary(root, "batch_summary", model, &epoch->batch) &&
           take_summary(root, "recent", model, &epoch->recent) &&
           TAKE_LIST(root, "examples_by_rank", &epoch->examples_by_rank);
}

static bool take_state(pl_value root, pl_train_state *state, pl_checkpoint *checkpoint)
{
    uint64_t weights = 0;
    if (!take_members(root, state) || !take_whole(member_of(root, "weights"), &weights, sizeof weights) ||
        !take_journal(root, &state->journal))
        return false;
    bool begun = checkpoint->batches_into_epoch || state->journal.stretches;
    if (weights && weights != hash_of_maker(checkpoint)) {
        state->best = (pl_train_best){0};
        state->unfinished = begun = false;
    } else if (begun && !member_of(root, "summary")) {
        state->epoch.lacking = state->unfinished = true;
    }
    if (!begun || !take_epoch(root, checkpoint->model, &state->epoch))
        pl_train_restart_epoch(state, checkpoint);
    return true;
}

bool pl_train_state_read(pl_train_state *state, pl_checkpoint *checkpoint, pl_error *err)
{
    *state = (pl_train_state){.order = {.batch = PL_DEFAULT_BATCH, .shuffle = true}};
    if (!checkpoint->training)
        return true;
    pl_arena arena = {0};
    pl_value root;
    bool ok = pl_json_parse(pl_str_of(checkpoint->training), &arena, &root, err) &&
              (take_state(root, state, checkpoint) || pl_fail(err, "a member has the wrong form"));
    pl_arena_free(&arena);
    return ok || pl_fail_in(err, "the checkpoint's record of training is damaged");
}

/* Only the members that are single numbers; all zeros if the text will not do. */
static pl_train_state glance_at(const char *text)
{
    pl_train_state state = {0};
    pl_arena arena = {0};
    pl_value root;
    bool ok = text && pl_json_parse(pl_str_of(text), &arena, &root, &(pl_error){0}) && take_members(root, &state);
    pl_arena_free(&arena);
    return ok ? state : (pl_train_state){0};
}

bool pl_train_unfinished(const pl_checkpoint *checkpoint)
{
    return glance_at(checkpoint->training).unfinished;
}

pl_train_best pl_train_best_in(const char *path)
{
    pl_table_reader *reader =
        pl_is_regular_file(path) ? pl_table_reader_open(path, "checkpoint", &(pl_error){0}) : NULL;
    pl_train_best best = glance_at(reader ? pl_header_get(pl_table_reader_header(reader), "training") : NULL).best;
    pl_table_reader_free(reader);
    return best;
}

static void clear_epoch(pl_train_epoch *epoch)
{
    pl_summary_free(&epoch->summary);
    pl_summary_free(&epoch->batch);
    pl_summary_free(&epoch->recent);
    pl_release(&epoch->examples_by_rank);
    *epoch = (pl_train_epoch){0};
}

void pl_train_restart_epoch(pl_train_state *state, pl_checkpoint *checkpoint)
{
    checkpoint->batches_into_epoch = 0;
    clear_epoch(&state->epoch);
    pl_journal_clear(&state->journal);
}

void pl_train_state_free(pl_train_state *state)
{
    clear_epoch(&state->epoch);
    pl_journal_free(&state->journal);
}
