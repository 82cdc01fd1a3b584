/* Batches of made-up traces, also with far too little memory to hold them. */
#include "batch/loader/batches.h"
#include "check.h"

#include <stdio.h>
#include <unistd.h>

enum { EXAMPLES = 4000, LONGEST = 499, LITTLE_MEMORY = 2 << 20 };

static pl_error err;
static char path[4096];

typedef struct {
    int64_t ids[EXAMPLES];
    size_t count, batches;
    size_t uneven;  /* batches before the last that are not of the size asked for */
    int64_t padded; /* calls, if each example were as long as the longest in its batch */
    size_t most_calls;
} pass;

static size_t length_of(int64_t id)
{
    return (size_t)(id * 7919 % (LONGEST + 1));
}

static void write_traces(void)
{
    pl_source source = {0};
    pl_bytes json = {0};
    pl_header header = {0};
    pl_table table = {0};
    REQUIRE(pl_source_from_text(&source, "test.pleat", "def main(x) { loss x }\n", &err), err);
    pl_source_put_json(&json, &source);
    pl_header_set(&header, "kind", "traces");
    pl_header_set(&header, "model", json.at);
    for (int64_t id = 0; id < EXAMPLES; id++) {
        pl_column_append(pl_table_column(&table, "ids", PL_I64, PL_EACH, NULL), &id, 1);
        pl_column *calls = pl_table_column(&table, "calls", PL_I32, PL_RAGGED, &(pl_shape){1, {2}});
        for (size_t i = 0; i < length_of(id); i++)
            pl_column_append(calls, (int32_t[]){(int32_t)id, 0}, 1);
        pl_table_end_example(&table);
    }
    pl_table_writer *writer = pl_table_writer_open(path, &header, &err);
    REQUIRE(writer && pl_table_writer_put(writer, &table, &err) && pl_table_writer_finish(writer, &err), err);
    pl_table_writer_free(writer);
    pl_table_free(&table);
    pl_header_free(&header);
    pl_release(&json);
    pl_source_free(&source);
}

static void note_batch(pass *seen, const pl_table *batch)
{
    size_t longest = 0;
    const pl_column *calls = pl_table_find(batch, "calls");
    for (size_t i = 0; i < batch->examples && seen->count < EXAMPLES; i++) {
        size_t length;
        int64_t id = *(const int64_t *)pl_column_rows(pl_table_find(batch, "ids"), i, NULL);
        const int32_t *rows = pl_column_rows(calls, i, &length);
        CHECK(length == length_of(id) && (!length || rows[2 * length - 2] == id));
        seen->ids[seen->count++] = id;
        longest = PL_MAX(longest, length);
    }
    seen->batches++;
    seen->padded += (int64_t)(longest * batch->examples);
    seen->most_calls = PL_MAX(seen->most_calls, calls->rows);
}

/* Reads pass `number` after a part of pass 0, and checks that it has every example once. */
static void read_pass(pass *seen, pl_batch_options options, int64_t number)
{
    *seen = (pass){0};
    pl_table batch = {0};
    pl_batches *batches = pl_batches_open((const char *[]){path}, 1, "traces", &options, &err);
    REQUIRE(batches, err);
    CHECK(pl_batches_examples(batches) == EXAMPLES);
    if (number)
        REQUIRE(pl_batches_next(batches, &batch, &err) > 0 && pl_batches_rewind(batches, number, &err), err);
    int status;
    while ((status = pl_batches_next(batches, &batch, &err)) > 0) {
        note_batch(seen, &batch);
        seen->uneven += batch.examples != (size_t)options.size && seen->count < EXAMPLES;
    }
    REQUIRE(status == 0, err);
    bool found[EXAMPLES] = {0};
    for (size_t i = 0; i < seen->count; i++)
        found[seen->ids[i]] = true;
    CHECK(seen->count == EXAMPLES && !memchr(found, false, sizeof found));
    pl_batches_free(batches);
    pl_table_free(&batch);
}

static size_t neighbours_kept(const pass *seen)
{
    size_t kept = 0;
    for (size_t i = 1; i < EXAMPLES; i++)
        kept += seen->ids[i] == seen->ids[i - 1] + 1;
    return kept;
}

static void test_with_memory(size_t memory)
{
    static pass a;
    static pass b;
    read_pass(&a, (pl_batch_options){.size = 37, .repeated = true, .memory = memory}, 2);
    CHECK(neighbours_kept(&a) == EXAMPLES - 1 && !a.uneven);

    pl_batch_options shuffled = {.size = 37, .shuffle = true, .seed = 5, .repeated = true, .memory = memory};
    read_pass(&a, shuffled, 1);
    CHECK(neighbours_kept(&a) < 20 && !a.uneven);
    read_pass(&b, shuffled, 1);
    CHECK(!memcmp(a.ids, b.ids, sizeof a.ids));
    read_pass(&b, shuffled, 2);
    CHECK(memcmp(a.ids, b.ids, sizeof a.ids) != 0);
    shuffled.seed++;
    read_pass(&b, shuffled, 1);
    CHECK(memcmp(a.ids, b.ids, sizeof a.ids) != 0);

    /* Lengths are spread evenly, so padding nearly doubles the calls unless they are sorted. */
    int64_t calls = EXAMPLES * LONGEST / 2;
    shuffled.by_length = true;
    read_pass(&b, shuffled, 1);
    CHECK(a.padded > calls * 18 / 10 && b.padded < calls * 12 / 10 && b.batches == a.batches);

    shuffled.size = 0;
    shuffled.max_calls = 5000;
    read_pass(&a, shuffled, 0);
    CHECK(a.most_calls <= 5000 && (int64_t)a.batches <= calls / (5000 - LONGEST) + 1);
    read_pass(&a, (pl_batch_options){.max_calls = 1, .memory = memory}, 0);
    CHECK(a.batches == EXAMPLES);
}

int main(void)
{
    snprintf(path, sizeof path, "%s/batches-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    close(mkstemp(path));
    write_traces();
    test_with_memory(0);
    test_with_memory(LITTLE_MEMORY);
    unlink(path);
    return check_status();
}
