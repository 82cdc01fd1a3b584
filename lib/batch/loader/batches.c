/* Examples wait in a window, which is one frame of a stream, all the data, or as many blocks as memory allows. They are
 * put in order and cut into batches there, and those too few for a batch start the next window. */
#include "batch/loader/batches.h"

#include "base/clock.h"
#include "base/hash.h"
#include "batch/loader/inputs.h"
#include "batch/loader/order.h"
#include "batch/trace/hash.h"
#include "batch/trace/trace.h"

#include <math.h>

enum { DEFAULT_MEMORY = 64 << 20 };

struct pl_batches {
    pl_inputs inputs;
    pl_batch_options options;
    bool keeps;    /* the input's batches */
    bool resident; /* the window holds all the data */
    bool ended;    /* nothing more will come into the window in this pass */
    bool failed;
    pl_error failure; /* kept, as looking ahead for idleness has nobody to tell */
    uint64_t key, draws;

    pl_table window, frame, leftovers;
    pl_longs order;  /* of the window's examples */
    pl_longs starts; /* batches + 1 places in `order` */
    pl_longs turns;  /* the order of the batches */
    pl_longs chosen; /* the examples of the last few batches */
    size_t given;    /* of the turns */
    int64_t examples_given;
    pl_skipped_list skipped;

    bool overdue;    /* the examples at hand make a batch, however few */
    double empty_at; /* when the pipe was last known to be empty */
    double oldest;   /* the earliest time at which the examples too few for a batch can have come */
};

static uint64_t next_key(pl_batches *b)
{
    return pl_random(b->key, b->draws++);
}

static bool reorders(const pl_batches *b)
{
    return b->options.shuffle || b->options.by_length;
}

/* Where the batch that starts at `start` in the order ends, or 0 if it needs more examples. */
static size_t cut_anew(const pl_batches *b, size_t start)
{
    size_t left = b->order.count - start;
    size_t most = PL_MIN((size_t)b->options.size, left);
    if (b->options.max_calls) {
        pl_trace_sizes sizes = pl_trace_sizes_of(&b->window);
        int64_t calls = 0;
        for (size_t i = 0; i < most; i++) {
            int64_t size = pl_trace_size(sizes, (size_t)b->order.at[start + i]);
            calls += PL_MAX(size, 1);
            if (calls >= b->options.max_calls)
                return start + (calls > b->options.max_calls && i ? i : i + 1);
        }
    }
    return most == (size_t)b->options.size || b->ended || b->overdue ? start + most : 0;
}

/* Likewise for a batch that the input has marked. */
static bool cut_as_marked(const pl_batches *b, size_t start, size_t *end, pl_error *err)
{
    const pl_column *sizes = pl_table_require(&b->window, "batch_size", PL_I32, PL_EACH, 1, err);
    if (!sizes)
        return pl_fail_in(err, "the plans are damaged");
    int32_t size = *(const int32_t *)pl_column_rows(sizes, start, NULL);
    *end = size > 0 && (size_t)size <= b->order.count - start ? start + (size_t)size : 0;
    return *end || (size > 0 && !b->ended) || pl_fail(err, "the plans are damaged: a batch lacks examples");
}

static void bring_like_sizes_together(pl_batches *b)
{
    for (size_t start = 0, end = 0; start < b->order.count; start = end) {
        for (int i = 0; i < PL_BATCHES_SORTED_TOGETHER && end < b->order.count; i++) {
            size_t cut = cut_anew(b, end);
            end = cut ? cut : b->order.count;
        }
        pl_sort_by_size(&b->window, b->order.at + start, end - start, &b->turns);
    }
}

static bool arrange(pl_batches *b, pl_error *err)
{
    pl_permutation(&b->order, b->window.examples, b->options.shuffle, next_key(b));
    if (b->options.by_length)
        bring_like_sizes_together(b);
    b->starts.count = b->given = 0;
    pl_push(&b->starts, 0);
    for (size_t start = 0, end = 0; start < b->order.count; start = end) {
        if (!b->keeps)
            end = cut_anew(b, start);
        else if (!cut_as_marked(b, start, &end, err))
            return false;
        if (!end)
            break;
        pl_push(&b->starts, (int64_t)end);
    }
    pl_permutation(&b->turns, b->starts.count - 1, b->options.shuffle && b->options.by_length, next_key(b));
    return true;
}

static bool copy_places(const pl_batches *b, size_t start, size_t end, pl_table *to, pl_error *err)
{
    return pl_table_gather(to, &b->window, b->order.at + start, end - start, err);
}

static bool drop_given(pl_batches *b, pl_error *err)
{
    if (b->starts.count < 2)
        return true;
    if (!copy_places(b, (size_t)pl_last(&b->starts), b->order.count, &b->leftovers, err))
        return false;
    pl_table_clear(&b->window);
    return pl_table_copy_examples(&b->window, &b->leftovers, 0, b->leftovers.examples, err);
}

static bool refill(pl_batches *b, pl_error *err)
{
    if (!drop_given(b, err))
        return false;
    bool waiting = b->window.examples;
    do {
        pl_table *target = b->window.examples ? &b->frame : &b->window;
        if (!pl_inputs_read(&b->inputs, target, &b->ended, err))
            return false;
        if (target == &b->frame && !pl_table_copy_examples(&b->window, target, 0, target->examples, err))
            return false;
    } while (reorders(b) && !b->ended && pl_table_bytes(&b->window) < b->options.memory);
    bool ok = arrange(b, err);
    if (!waiting || b->turns.count)
        b->oldest = b->empty_at;
    return ok;
}

static bool cut_overdue(pl_batches *b, pl_error *err)
{
    b->overdue = true;
    bool ok = drop_given(b, err) && arrange(b, err);
    b->overdue = false;
    return ok;
}

static bool skipped_are_due(const pl_batches *b)
{
    return b->skipped.count && (b->skipped.at->place <= b->examples_given || (b->ended && b->given == b->turns.count));
}

/* Reads until a batch is complete or the pass is over. Returns false instead if that would wait and it may not. */
static bool look_ahead(pl_batches *b, bool may_wait)
{
    while (b->given == b->turns.count && !b->ended && !b->failed) {
        if (!pl_inputs_wait(&b->inputs, 0)) {
            bool pending = b->starts.count && (size_t)pl_last(&b->starts) < b->order.count;
            b->empty_at = pl_seconds();
            double left =
                b->options.hurried && pending && !b->keeps ? b->oldest + b->options.wait - b->empty_at : INFINITY;
            if (left <= 0) {
                b->failed = !cut_overdue(b, &b->failure);
                continue;
            }
            if (skipped_are_due(b))
                return true;
            if (!may_wait)
                return false;
            if (!pl_inputs_wait(&b->inputs, left))
                continue;
            b->empty_at = pl_seconds();
        } else if (b->skipped.count >= PL_DEFAULT_BATCH && skipped_are_due(b)) {
            return true;
        }
        b->failed = !refill(b, &b->failure);
    }
    return true;
}

bool pl_batches_idle(pl_batches *batches)
{
    return !look_ahead(batches, false);
}

/* Returns 1 if there is a batch to give, 0 at the end of the pass, or -1. */
static int await_batch(pl_batches *b, pl_error *err)
{
    look_ahead(b, true);
    if (b->failed)
        *err = b->failure;
    return b->failed ? -1 : b->given < b->turns.count || skipped_are_due(b);
}

/* The next batch's two bounds in the order. */
static const int64_t *next_bounds(const pl_batches *b)
{
    return &b->starts.at[b->turns.at[b->given]];
}

int pl_batches_next(pl_batches *batches, pl_table *batch, pl_error *err)
{
    int status = await_batch(batches, err);
    if (status <= 0)
        return status;
    if (batches->given == batches->turns.count) {
        pl_table_clear(batch);
        return 1;
    }
    const int64_t *bounds = next_bounds(batches);
    batches->given++;
    batches->examples_given += bounds[1] - bounds[0];
    return copy_places(batches, (size_t)bounds[0], (size_t)bounds[1], batch, err) ? 1 : -1;
}

int pl_batches_next_few(pl_batches *batches, pl_table *few, pl_longs *sizes, pl_error *err)
{
    int status = await_batch(batches, err);
    if (status <= 0)
        return status;
    pl_longs *chosen = &batches->chosen;
    chosen->count = sizes->count = 0;
    if (batches->given == batches->turns.count)
        return 1;
    size_t enough =
        reorders(batches) ? batches->window.examples * PL_FRAME_BYTES / pl_table_bytes(&batches->window) : SIZE_MAX;
    size_t first = (size_t)*next_bounds(batches);
    do {
        const int64_t *bounds = next_bounds(batches);
        pl_push(sizes, bounds[1] - bounds[0]);
        pl_append(chosen, batches->order.at + bounds[0], (size_t)pl_last(sizes));
    } while (++batches->given < batches->turns.count && chosen->count < enough);
    batches->examples_given += (int64_t)chosen->count;
    bool ok = reorders(batches) ? pl_table_gather(few, &batches->window, chosen->at, chosen->count, err)
                                : pl_table_view(few, &batches->window, first, chosen->count, err);
    return ok ? 1 : -1;
}

void pl_batches_take_skipped(pl_batches *batches, pl_skipped_list *list)
{
    const pl_skipped_list *all = &batches->skipped;
    int64_t end = batches->ended && batches->given == batches->turns.count ? INT64_MAX : batches->examples_given;
    size_t count = 0;
    for (; count < all->count && all->at[count].place <= end; count++)
        pl_skipped_insert(list, list->count, all->at[count]);
    pl_skipped_drop(&batches->skipped, count);
}

bool pl_batches_rewind(pl_batches *batches, int64_t pass, pl_error *err)
{
    if (!batches->inputs.surveyed)
        return (pass == 0 && !batches->draws) || pl_fail(err, "%s can be read only once", pl_batches_name(batches));
    batches->key = pl_random(batches->options.seed, (uint64_t)pass);
    batches->draws = 0;
    batches->ended = batches->resident;
    if (!batches->resident) {
        pl_inputs_restart(&batches->inputs, batches->options.shuffle, next_key(batches));
        pl_table_clear(&batches->window);
    }
    return arrange(batches, err);
}

void pl_batches_recut(pl_batches *batches, const pl_batch_options *options)
{
    batches->options = *options;
    if (!options->size)
        batches->options.size = options->max_calls ? INT32_MAX : PL_DEFAULT_BATCH;
    if (!options->memory)
        batches->options.memory = DEFAULT_MEMORY;
    batches->keeps = batches->inputs.batched && !options->size && !options->max_calls && !reorders(batches);
}

static int64_t number_in(const pl_header *header, const char *note)
{
    int64_t number = pl_parse_whole(pl_str_of(pl_header_get(header, note) ?: ""));
    return PL_MAX(number, 0);
}

bool pl_batches_planned(const pl_batches *batches, pl_batch_options *options)
{
    const pl_header *header = pl_batches_header(batches);
    if (!batches->inputs.batched)
        return false;
    options->max_calls = number_in(header, "max_calls");
    options->by_length = number_in(header, "by_length");
    options->size = number_in(header, "batch");
    if (!options->size && !options->max_calls)
        options->size = batches->inputs.largest_batch;
    return true;
}

static void note_number(pl_header *header, const char *note, int64_t number)
{
    pl_bytes text = {0};
    pl_printf(&text, "%lld", (long long)number);
    if (number || pl_header_get(header, note))
        pl_header_set(header, note, text.at);
    pl_release(&text);
}

void pl_batches_describe(const pl_batches *batches, pl_header *header)
{
    pl_batch_options options = batches->options;
    if (batches->keeps)
        pl_batches_planned(batches, &options);
    note_number(header, "batch", options.size == INT32_MAX ? 0 : options.size);
    note_number(header, "max_calls", options.max_calls);
    note_number(header, "by_length", options.by_length);
}

pl_batches *pl_batches_open(const char *const *paths, size_t count, const char *kinds, const pl_batch_options *options,
                            pl_error *err)
{
    pl_batches *b = pl_new(pl_batches, 1);
    bool ok = pl_inputs_open(&b->inputs, paths, count, kinds, err);
    pl_batches_recut(b, options);
    b->inputs.skipped = options->passes_skipped ? &b->skipped : NULL;
    b->empty_at = pl_seconds();
    if (ok && (options->repeated || reorders(b)))
        ok = pl_inputs_survey(&b->inputs, b->options.memory, options->repeated, &b->window, &b->resident, err) &&
             pl_batches_rewind(b, 0, err);
    else if (!b->keeps && !options->max_calls)
        pl_each(reader, &b->inputs.readers)
            pl_table_reader_round(*reader, (size_t)b->options.size);
    if (ok)
        return b;
    pl_batches_free(b);
    return NULL;
}

bool pl_batches_are_tapes(const pl_batches *batches)
{
    return batches->inputs.taped;
}

pl_batches *pl_batches_of_table(const pl_table *traces, const char *source, const pl_batch_options *options,
                                pl_error *err)
{
    pl_batches *b = pl_new(pl_batches, 1);
    b->inputs.surveyed = b->resident = true;
    b->inputs.hash = options->repeated ? pl_traces_hash(0, traces) : 0;
    pl_batches_recut(b, options);
    if ((!source || pl_source_from_json(&b->inputs.source, source, err)) &&
        pl_table_view(&b->window, traces, 0, traces->examples, err) && pl_batches_rewind(b, 0, err))
        return b;
    pl_batches_free(b);
    return NULL;
}

const pl_header *pl_batches_header(const pl_batches *batches)
{
    static const pl_header none;
    return batches->inputs.readers.count ? pl_table_reader_header(batches->inputs.readers.at[0]) : &none;
}

const pl_source *pl_batches_source(const pl_batches *batches)
{
    return &batches->inputs.source;
}

const char *pl_batches_name(const pl_batches *batches)
{
    return batches->inputs.readers.count ? pl_table_reader_name(batches->inputs.readers.at[0]) : "the examples";
}

int64_t pl_batches_examples(const pl_batches *batches)
{
    return batches->resident ? (int64_t)batches->window.examples : pl_inputs_examples(&batches->inputs);
}

uint64_t pl_batches_hash(const pl_batches *batches)
{
    return batches->inputs.hash;
}

const pl_column *pl_batches_steps(const pl_batches *batches, const pl_table *batch)
{
    pl_error unwanted;
    const pl_column *steps = batches->keeps ? pl_table_require(batch, "steps", PL_I32, PL_RAGGED, 1, &unwanted) : NULL;
    return steps && steps->rows ? steps : NULL;
}

void pl_batches_free(pl_batches *batches)
{
    if (!batches)
        return;
    pl_inputs_close(&batches->inputs);
    pl_table_free(&batches->window);
    pl_table_free(&batches->frame);
    pl_table_free(&batches->leftovers);
    pl_release(&batches->order);
    pl_release(&batches->starts);
    pl_release(&batches->turns);
    pl_release(&batches->chosen);
    pl_skipped_free(&batches->skipped);
    free(batches);
}

/* The column without rows or offsets, whatever it held before. */
static pl_column *emptied(pl_table *table, const char *name, pl_dtype dtype, pl_column_layout layout)
{
    pl_column *column = pl_table_column(table, name, dtype, layout, NULL);
    pl_column_clear(column);
    column->offsets.count = 0;
    column->dtype = dtype;
    column->layout = layout;
    column->row = (pl_shape){0};
    return column;
}

void pl_batch_mark(pl_table *table, int64_t first_number, const pl_longs *sizes)
{
    int64_t *number_of = pl_column_extend(emptied(table, "batch", PL_I64, PL_EACH), table->examples);
    int32_t *size_of = pl_column_extend(emptied(table, "batch_size", PL_I32, PL_EACH), table->examples);
    for (size_t batch = 0; batch < (sizes ? sizes->count : 1); batch++) {
        int64_t size = sizes ? sizes->at[batch] : (int64_t)table->examples;
        for (int64_t i = 0; i < size; i++) {
            *number_of++ = first_number + (int64_t)batch;
            *size_of++ = (int32_t)size;
        }
    }
}

pl_column *pl_batch_make_steps(pl_table *table)
{
    const pl_column *calls = pl_trace_sizes_of(table).calls;
    if (!calls)
        return NULL;
    pl_column *steps = emptied(table, "steps", PL_I32, PL_RAGGED);
    pl_append(&steps->offsets, calls->offsets.at, calls->offsets.count);
    return steps;
}
