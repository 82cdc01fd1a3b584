/* Tables come back from files and streams as they went in, and any damage is noticed. */
#include "check.h"

#include "base/descriptor.h"
#include "base/hash.h"
#include "io/store/bundle.h"
#include "io/store/container.h"
#include "io/store/fletcher.h"
#include "io/store/stream.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BLOCK = 512 };

static pl_error err;

/* Example `id`, with columns of every layout and type. "late" starts at example 5. */
static void add_example(pl_table *table, int64_t id)
{
    pl_column_append(pl_table_column(table, "ids", PL_I64, PL_EACH, NULL), &id, 1);
    double metric[] = {(double)id / 3, 1};
    pl_column_append(pl_table_column(table, "metrics/a", PL_F64, PL_EACH, &(pl_shape){1, {2}}), metric, 1);
    pl_column *rows = pl_table_column(table, "outputs/h", PL_F32, PL_RAGGED, &(pl_shape){2, {3, 1}});
    pl_column *words = pl_table_column(table, "outputs/w", PL_TEXT, PL_RAGGED, NULL);
    for (int64_t i = 0; i < id % 4; i++) {
        pl_column_append(rows, (float[]){(float)id, (float)i, 0.5F}, 1);
        char word[64];
        snprintf(word, sizeof word, "é%lld, which is a rather long word", (long long)id);
        pl_column_add_text(words, pl_str_of(i == 1 ? "" : word));
    }
    if (id >= 5) {
        pl_column_append(pl_table_column(table, "late", PL_I32, PL_EACH, NULL), &(int32_t){(int32_t)id}, 1);
        pl_column_append(pl_table_column(table, "later", PL_U8, PL_RAGGED, NULL), "ab", 2);
    }
    pl_table_end_example(table);
}

static void add_whole(pl_table *table)
{
    pl_column *scalar = pl_table_column(table, "params/s", PL_F32, PL_WHOLE, NULL);
    scalar->scalar = true;
    pl_column_append(scalar, &(float){2.5F}, 1);
    pl_column_append(pl_table_column(table, "params/w", PL_F32, PL_WHOLE, &(pl_shape){1, {2}}), (float[]){1, 2, 3, 4},
                     2);
    pl_table_column(table, "params/none", PL_F32, PL_WHOLE, &(pl_shape){1, {7}});
    pl_column_extend(pl_table_column(table, "params/thin", PL_F32, PL_WHOLE, &(pl_shape){1, {0}}), 3);
    pl_column_add_text(pl_table_column(table, "vocab/v", PL_TEXT, PL_WHOLE, NULL), pl_str_of("wörd "));
}

static pl_table sample(int64_t examples)
{
    pl_table table = {0};
    add_whole(&table);
    for (int64_t id = 0; id < examples; id++)
        add_example(&table, id);
    return table;
}

static bool same_bytes(const void *a, size_t a_length, const void *b, size_t b_length)
{
    return pl_str_equal((pl_str){a, a_length}, (pl_str){b, b_length});
}

static bool same_table(const pl_table *a, const pl_table *b)
{
    bool same = a->examples == b->examples && a->columns.count == b->columns.count;
    pl_each(place, &a->columns) {
        const pl_column *x = *place;
        const pl_column *y = pl_table_find(b, x->name);
        same = same && y && pl_column_agrees(x, y, &err) && x->rows == y->rows && x->scalar == y->scalar &&
               same_bytes(x->data.at, x->data.count, y->data.at, y->data.count) &&
               same_bytes(x->starts.at, x->starts.count * 8, y->starts.at, y->starts.count * 8) &&
               same_bytes(x->offsets.at, x->offsets.count * 8, y->offsets.at, y->offsets.count * 8);
    }
    return same;
}

static pl_table_writer *open_writer(const char *path, const char *note)
{
    pl_header header = {0};
    pl_header_set(&header, "kind", "results");
    pl_header_set(&header, "note", note);
    pl_table_writer *writer = pl_table_writer_open(path, &header, &err);
    REQUIRE(writer, err);
    pl_header_free(&header);
    return writer;
}

static void write_sample(const char *path, int64_t examples, int64_t frame_size, bool finish)
{
    pl_table_writer *writer = open_writer(path, "a note");
    pl_table frame = {0};
    for (int64_t id = 0; id < examples; id++) {
        add_example(&frame, id);
        if ((id + 1) % frame_size && id + 1 < examples)
            continue;
        REQUIRE(pl_table_writer_put(writer, &frame, &err), err);
        pl_table_free(&frame);
    }
    add_whole(&frame);
    REQUIRE(pl_table_writer_put(writer, &frame, &err) && (!finish || pl_table_writer_finish(writer, &err)), err);
    pl_table_free(&frame);
    pl_table_writer_free(writer);
}

static void save(const char *path, const char *bytes, size_t length)
{
    unlink(path);
    int fd = open(path, O_WRONLY | O_CREAT, 0600);
    CHECK(pl_write_all(fd, bytes, length));
    close(fd);
}

static pl_bytes load(const char *path)
{
    pl_bytes bytes = {0};
    int fd = open(path, O_RDONLY);
    size_t length = (size_t)lseek(fd, 0, SEEK_END);
    CHECK(pread(fd, pl_extend(&bytes, length), length, 0) == (ssize_t)length);
    close(fd);
    return bytes;
}

/* As `tool | cat > path` would. */
static void write_sample_stream(const char *path, int64_t examples, int64_t frame_size, bool finish)
{
    int ends[2];
    CHECK(!pipe(ends));
    pid_t child = fork();
    if (!child) {
        close(ends[1]);
        _exit(!pl_copy_all(ends[0], open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600)));
    }
    char pipe_path[32];
    snprintf(pipe_path, sizeof pipe_path, "/dev/fd/%d", ends[1]);
    write_sample(pipe_path, examples, frame_size, finish);
    close(ends[0]);
    close(ends[1]);
    int status;
    CHECK(waitpid(child, &status, 0) == child && !status);
}

static bool reads_as(const char *path, const pl_table *expected)
{
    pl_table table = {0};
    pl_table_reader *reader = pl_table_reader_open(path, "results", &err);
    bool read = reader && pl_table_reader_rest(reader, &table, &err);
    CHECK_MESSAGE(!read || same_table(&table, expected), "%s was read, but wrongly", path);
    CHECK(!read || !strcmp(pl_header_get(pl_table_reader_header(reader), "note"), "a note"));
    pl_table_reader_free(reader);
    pl_table_free(&table);
    return read;
}

static void check_frames_and_ranges(const char *path, const pl_table *expected)
{
    pl_table frame = {0};
    pl_table joined = {0};
    pl_table_reader *reader = pl_table_reader_open(path, NULL, &err);
    REQUIRE(reader && pl_table_reader_spool(reader, &err), err);
    CHECK(pl_table_reader_examples(reader) == (int64_t)expected->examples);
    while (pl_table_reader_next(reader, &frame, &err) > 0) {
        CHECK(pl_table_bytes(&frame) < 3 << 20);
        REQUIRE(pl_table_append(&joined, &frame, &err), err);
    }
    CHECK(same_table(&joined, expected));

    size_t first = expected->examples / 2;
    size_t count = expected->examples / 3;
    pl_table_free(&joined);
    REQUIRE(pl_table_copy_examples(&joined, expected, first, count, &err), err);
    REQUIRE(pl_table_reader_range(reader, (int64_t)first, (int64_t)count, &frame, &err), err);
    CHECK(same_table(&frame, &joined));
    CHECK(!pl_table_reader_range(reader, 1, (int64_t)expected->examples, &frame, &err));
    pl_table_reader_free(reader);
    pl_table_free(&frame);
    pl_table_free(&joined);
}

static void test_round_trip(int64_t examples, int64_t frame_size)
{
    pl_table expected = sample(examples);
    write_sample("a.h5", examples, frame_size, true);
    write_sample("b.h5", examples, examples + 1, true);
    write_sample_stream("stream", examples, frame_size, true);
    REQUIRE(reads_as("a.h5", &expected) && reads_as("stream", &expected), err);
    check_frames_and_ranges("a.h5", &expected);
    check_frames_and_ranges("stream", &expected);
    pl_bytes a = load("a.h5");
    pl_bytes b = load("b.h5");
    CHECK_MESSAGE(same_bytes(a.at, a.count, b.at, b.count), "the bytes depend on the frames");
    pl_release(&a);
    pl_release(&b);
    pl_table_free(&expected);
}

static void check_damage(const char *path, const pl_table *expected, size_t stride)
{
    pl_bytes bytes = load(path);
    for (size_t i = 0; i < bytes.count; i += i < 64 ? 1 : stride) {
        bytes.at[i] ^= (char)(1 << i % 7);
        save("damaged", bytes.at, bytes.count);
        CHECK_MESSAGE(!reads_as("damaged", expected), "a flipped bit in byte %zu of %s is missed", i, path);
        bytes.at[i] ^= (char)(1 << i % 7);
        save("damaged", bytes.at, i);
        CHECK(!reads_as("damaged", expected));
        CHECK_CONTAINS(err.text, !i ? "empty" : i < 64 ? "damaged: " : "cut short");
    }
    pl_push(&bytes, '\n');
    save("damaged", bytes.at, bytes.count);
    CHECK(!reads_as("damaged", expected));
    CHECK_CONTAINS(err.text, "other data follows");
    pl_release(&bytes);
}

static size_t frame_end(const pl_bytes *stream, size_t start)
{
    uint64_t length;
    memcpy(&length, stream->at + start + 16, sizeof length);
    return start + BLOCK + length;
}

static void test_damage(void)
{
    pl_table expected = sample(7);
    write_sample("a.h5", 7, 4, true);
    write_sample_stream("stream", 7, 4, true);
    check_damage("a.h5", &expected, 13);
    check_damage("stream", &expected, 101);

    pl_bytes stream = load("stream");
    size_t first = frame_end(&stream, 0);
    size_t second = frame_end(&stream, first);
    save("damaged", stream.at, stream.count - BLOCK);
    CHECK(!reads_as("damaged", &expected));
    CHECK_CONTAINS(err.text, "cut short");
    memmove(stream.at + first, stream.at + second, stream.count - second);
    save("damaged", stream.at, stream.count - (second - first));
    CHECK(!reads_as("damaged", &expected));
    CHECK_CONTAINS(err.text, "out of order");
    pl_release(&stream);

    write_sample_stream("stream", 7, 4, false);
    CHECK(!reads_as("stream", &expected));
    CHECK_CONTAINS(err.text, "an earlier stage failed");
    write_sample("a.h5", 3, 4, false);
    CHECK(reads_as("a.h5", &expected));
    CHECK(!pl_table_reader_open("a.h5", "traces plans tape", &err));
    CHECK_CONTAINS(err.text, "a.h5: it holds results, not traces, plans or a tape");
    pl_table_free(&expected);
}

/* One long word among many short ones, and a note that is too long for an attribute. */
static void test_long_texts(void)
{
    pl_bytes text = {0};
    pl_fill(&text, 100000, 'x');
    pl_put(&text, pl_str_of("!"));
    pl_table table = {0};
    pl_column *words = pl_table_column(&table, "words", PL_TEXT, PL_WHOLE, NULL);
    for (int i = 0; i < 5000; i++)
        pl_column_add_text(words, pl_str_of(i == 77 ? text.at : "short"));
    pl_table_writer *writer = open_writer("a.h5", text.at);
    REQUIRE(pl_table_writer_put(writer, &table, &err) && pl_table_writer_finish(writer, &err), err);
    pl_table_writer_free(writer);

    pl_table read = {0};
    pl_table_reader *reader = pl_table_reader_open("a.h5", NULL, &err);
    REQUIRE(reader && pl_table_reader_rest(reader, &read, &err), err);
    CHECK(same_table(&read, &table));
    CHECK(!strcmp(pl_header_get(pl_table_reader_header(reader), "note"), text.at));
    pl_bytes file = load("a.h5");
    CHECK(file.count < 1 << 20);
    pl_release(&file);
    pl_table_reader_free(reader);
    pl_table_free(&read);
    pl_table_free(&table);
    pl_release(&text);
}

static void test_changing_columns(void)
{
    pl_table frame = {0};
    pl_table_writer *writer = open_writer("a.h5", "");
    pl_table_column(&frame, "out", PL_F32, PL_RAGGED, NULL);
    pl_table_end_example(&frame);
    CHECK(pl_table_writer_put(writer, &frame, &err));
    pl_table_clear(&frame);
    pl_column_append(pl_table_column(&frame, "out", PL_U8, PL_RAGGED, &(pl_shape){1, {2}}), "ab", 1);
    pl_table_end_example(&frame);
    CHECK(pl_table_writer_put(writer, &frame, &err));
    pl_table_clear(&frame);
    pl_column_append(pl_table_column(&frame, "out", PL_U8, PL_RAGGED, &(pl_shape){1, {3}}), "abc", 1);
    pl_table_end_example(&frame);
    CHECK(!pl_table_writer_put(writer, &frame, &err));
    CHECK_CONTAINS(err.text, "the rows of /out change their shape (2 numbers, then 3)");
    pl_table_writer_free(writer);
    pl_table_free(&frame);

    pl_bytes name = {0};
    const char *parts[] = {"a/b%", ".", "", "é.\n"};
    for (size_t i = 0; i < PL_COUNT(parts); i++)
        pl_put_name_part(&name, pl_str_of(parts[i]));
    CHECK(!strcmp(name.at, "a%2Fb%25%2E%é.%0A"));
    pl_release(&name);
}

static void *place_weights(const pl_column *column, void *weights)
{
    return strcmp(column->name, "params/w") ? PL_SKIP_ROWS : weights;
}

static bool is_param(const char *name, void *context)
{
    (void)context;
    return !strncmp(name, "params/", 7);
}

static void check_whole_columns(const char *path)
{
    float weights[5] = {0};
    pl_table table = {0};
    pl_table_reader *reader = pl_table_reader_open(path, NULL, &err);
    REQUIRE(reader, err);
    pl_table_reader_place(reader, place_weights, weights);
    REQUIRE(pl_table_reader_next(reader, &table, &err) > 0, err);
    CHECK(table.columns.count == 1 && table.columns.at[0]->data.at == (char *)weights);
    CHECK(weights[0] == 1 && weights[3] == 4 && weights[4] == 0);
    CHECK(pl_table_reader_next(reader, &table, &err) == 0);
    pl_table_reader_free(reader);
    pl_table_free(&table);

    REQUIRE(pl_hdf5_read(path, is_param, NULL, &table, &err), err);
    const pl_column *scalar = pl_table_require(&table, "params/s", PL_F32, PL_WHOLE, 1, &err);
    CHECK(table.columns.count == 4 && scalar && scalar->scalar && *(const float *)scalar->data.at == 2.5F);
    pl_table_free(&table);
}

/* HDF5 computes the checksum of a chunk, and ours must be the same. */
static void check_fletcher(const unsigned char *bytes, hsize_t length)
{
    pl_bytes image = {0};
    pl_container container = {.image = &image};
    REQUIRE(pl_container_create(&container, &err), err);
    H5Pset_chunk(container.plain_settings, 1, &length);
    H5Pset_fletcher32(container.plain_settings);
    hid_t space = H5Screate_simple(1, &length, NULL);
    hid_t id =
        H5Dcreate2(container.file, "x", H5T_NATIVE_UINT8, space, H5P_DEFAULT, container.plain_settings, H5P_DEFAULT);
    char *stored = pl_new(char, length + PL_FLETCHER_BYTES);
    CHECK(H5Dwrite(id, H5T_NATIVE_UINT8, H5S_ALL, H5S_ALL, H5P_DEFAULT, bytes) >= 0 && H5Dflush(id) >= 0);
    CHECK(PL_READ_CHUNK(id, &(hsize_t){0}, &(uint32_t){0}, stored, length + PL_FLETCHER_BYTES) >= 0);
    uint32_t ours = pl_fletcher32(bytes, length);
    CHECK_MESSAGE(!memcmp(stored + length, &ours, sizeof ours), "the checksums of %zu bytes differ", (size_t)length);
    free(stored);
    H5Sclose(space);
    pl_container_close(&container);
    pl_release(&image);
}

static void test_fletcher(void)
{
    static unsigned char bytes[20001];
    const size_t lengths[] = {1, 2, 15, 16, 17, 4096, 4097, sizeof bytes};
    for (int pattern = 0; pattern < 3; pattern++) {
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = pattern == 2 ? (unsigned char)pl_random(1, i) : pattern * 0xff;
        for (size_t i = 0; i < PL_COUNT(lengths); i++)
            check_fletcher(bytes, lengths[i]);
    }
}

/* `odd` is the one number that may not fit in a byte. */
static pl_table numbers_with(int32_t odd, int32_t place)
{
    pl_table table = {0};
    pl_table_column(&table, "none", PL_I32, PL_RAGGED, NULL);
    for (int32_t row = 0; row < 21; row++) {
        int32_t pair[] = {row, row == place ? odd : 255};
        pl_column_append(pl_table_column(&table, "a/pairs", PL_I32, PL_RAGGED, &(pl_shape){1, {2}}), pair, 1);
        if (row % 7 < 6)
            continue;
        pl_column_append(pl_table_column(&table, "each", PL_F32, PL_EACH, NULL), &(float){(float)row}, 1);
        pl_table_end_example(&table);
    }
    return table;
}

static void check_damaged_bundles(pl_bytes *bytes, pl_table *back)
{
    for (size_t i = 0; i < 8 * bytes->count; i++) {
        bytes->at[i / 8] = (char)(bytes->at[i / 8] ^ 1 << i % 8);
        if (pl_unbundle(back, (pl_str){bytes->at, bytes->count}, &err))
            pl_each(column, &back->columns)
                CHECK((*column)->data.count == (*column)->rows * pl_column_row_bytes(*column) &&
                      pl_column_check(*column, back->examples, &err));
        bytes->at[i / 8] = (char)(bytes->at[i / 8] ^ 1 << i % 8);
    }
    while (bytes->count--)
        CHECK(!pl_unbundle(back, (pl_str){bytes->at, bytes->count}, &err));
}

static void test_bundles(void)
{
    const int32_t odd[] = {0, 256, 65535, 65536, -1, INT32_MIN};
    pl_table bundle = {0};
    pl_table back = sample(3);
    CHECK(!pl_can_bundle(&back));
    for (size_t i = 0; i < 21 * PL_COUNT(odd); i++) {
        pl_table table = numbers_with(odd[i / 21], (int32_t)(i % 21));
        REQUIRE(pl_can_bundle(&table) && pl_bundle(&bundle, &table, &err), err);
        pl_bytes *bytes = &bundle.columns.at[0]->data;
        REQUIRE(pl_unbundle(&back, (pl_str){bytes->at, bytes->count}, &err), err);
        CHECK(same_table(&table, &back));
        if (i == 21)
            check_damaged_bundles(bytes, &back);
        pl_table_free(&table);
    }
    pl_table_free(&bundle);
    pl_table_free(&back);
}

int main(void)
{
    char folder[] = "store-XXXXXX";
    if (chdir(getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp") || !mkdtemp(folder) || chdir(folder))
        return 1;
    test_fletcher();
    test_bundles();
    test_round_trip(0, 1);
    check_whole_columns("a.h5");
    check_whole_columns("stream");
    test_round_trip(9, 1);
    test_round_trip(70000, 7001); /* many chunks, and more text than is held in memory */
    test_damage();
    test_long_texts();
    test_changing_columns();
    const char *made[] = {"a.h5", "b.h5", "stream", "damaged"};
    for (size_t i = 0; i < PL_COUNT(made); i++)
        unlink(made[i]);
    CHECK_MESSAGE(!chdir("..") && !rmdir(folder), "files were left behind in %s", folder);
    return check_status();
}
