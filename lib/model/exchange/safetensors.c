#include "model/exchange/safetensors.h"

#include "base/descriptor.h"
#include "model/weights/tensors.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <unistd.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as the format stores them");

#define METADATA "__metadata__"

static float from_bfloat16(uint16_t bits)
{
    uint32_t wide = (uint32_t)bits << 16;
    float number;
    memcpy(&number, &wide, sizeof number);
    return number;
}

static float from_float16(uint16_t bits)
{
    int exponent = bits >> 10 & 31;
    int fraction = bits & 1023;
    float size = exponent ? ldexpf((float)(1024 + fraction), exponent - 25) : ldexpf((float)fraction, -24);
    if (exponent == 31)
        size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

typedef struct {
    const char *name;
    int64_t bytes;
    pl_dtype dtype;
    float (*widen)(uint16_t bits);
} number_type;

static const number_type types[] = {
    {"F32", 4, PL_F32, NULL},         {"F64", 8, PL_F64, NULL},
    {"F16", 2, PL_F32, from_float16}, {"BF16", 2, PL_F32, from_bfloat16},
    {"I64", 8, PL_I64, NULL},         {"I32", 4, PL_I32, NULL},
    {"U8", 1, PL_U8, NULL},
};

typedef struct {
    int fd;
    int64_t data_start, data_bytes;
    bool (*wanted)(const char *name, void *context);
    void *context;
    pl_table *table;
} input;

bool pl_safetensors_starts(pl_str start)
{
    return start.length > sizeof(uint64_t) && !memcmp(start.at + sizeof(uint32_t), "\0\0\0\0{", sizeof(uint32_t) + 1);
}

static bool read_at(const input *in, int64_t offset, void *bytes, size_t length, pl_error *err)
{
    ssize_t count = lseek(in->fd, offset, SEEK_SET) < 0 ? -1 : pl_read_all(in->fd, bytes, length);
    return (size_t)count == length || pl_fail(err, "%s", count < 0 ? strerror(errno) : "it is cut short");
}

static json_t *read_header(input *in, pl_error *err)
{
    int64_t size = lseek(in->fd, 0, SEEK_END);
    uint64_t length;
    if (!read_at(in, 0, &length, sizeof length, err))
        return NULL;
    if (length > (uint64_t)size - sizeof length) {
        pl_error_set(err, "it is cut short, or is not a safetensors file");
        return NULL;
    }
    in->data_start = (int64_t)(sizeof length + length);
    in->data_bytes = size - in->data_start;
    char *text = pl_new(char, length);
    json_error_t problem;
    bool read = read_at(in, sizeof length, text, length, err);
    json_t *header = read ? json_loadb(text, length, JSON_REJECT_DUPLICATES, &problem) : NULL;
    if (read && !header)
        pl_error_set(err, "the header is not JSON: %s", problem.text);
    free(text);
    return header;
}

/* Returns the bytes that a tensor of these sizes takes, or -1. */
static int64_t take_shape(const json_t *sizes, const number_type *type, pl_shape *shape)
{
    if (!json_is_array(sizes) || json_array_size(sizes) > PL_MAX_RANK)
        return -1;
    *shape = (pl_shape){.rank = (int64_t)json_array_size(sizes)};
    int64_t bytes = type->bytes;
    for (int i = 0; i < shape->rank; i++) {
        shape->dim[i] = json_integer_value(json_array_get(sizes, (size_t)i));
        if (shape->dim[i] < 1 || __builtin_mul_overflow(bytes, shape->dim[i], &bytes))
            return -1;
    }
    return bytes;
}

/* From the end, as the narrow numbers lie where the wide ones go. */
static void widen_in_place(char *data, int64_t count, float (*widen)(uint16_t bits))
{
    while (count--) {
        uint16_t bits;
        memcpy(&bits, data + count * (int64_t)sizeof bits, sizeof bits);
        float number = widen(bits);
        memcpy(data + count * (int64_t)sizeof number, &number, sizeof number);
    }
}

static bool read_tensor(const input *in, const char *name, json_t *entry, pl_error *err)
{
    const char *type_name;
    json_t *sizes;
    json_int_t start;
    json_int_t end;
    if (json_unpack(entry, "{s:s, s:o, s:[II]}", "dtype", &type_name, "shape", &sizes, "data_offsets", &start, &end))
        return pl_fail(err, "it needs a dtype, a shape and data_offsets");
    const number_type *type = types;
    while (strcmp(type->name, type_name) != 0)
        if (++type == types + PL_COUNT(types))
            return pl_fail(err, "its type is %.20s, not F16, BF16, F32, F64, I32, I64 or U8", type_name);
    pl_shape shape;
    int64_t bytes = take_shape(sizes, type, &shape);
    if (bytes < 0)
        return pl_fail(err, "its shape is not a list of up to %d sizes from 1", PL_MAX_RANK);
    if (start < 0 || end < start || end - start != bytes)
        return pl_fail(err, "its data_offsets do not fit its shape");
    if (end > in->data_bytes)
        return pl_fail(err, "the file is cut short");
    if (pl_table_find(in->table, name))
        return pl_fail(err, "a vocabulary has the same name");

    pl_shape row = pl_row_shape(&shape);
    pl_column *column = pl_table_column(in->table, name, type->dtype, PL_WHOLE, &row);
    column->scalar = !shape.rank;
    char *data = pl_column_extend(column, (size_t)pl_row_count(&shape));
    if (!read_at(in, in->data_start + start, data, (size_t)bytes, err))
        return false;
    if (type->widen)
        widen_in_place(data, pl_shape_size(&shape), type->widen);
    return true;
}

static bool read_vocab(const input *in, const char *name, const json_t *text, pl_error *err)
{
    json_t *words = json_is_string(text) ? json_loads(json_string_value(text), 0, NULL) : NULL;
    pl_column *column = pl_table_column(in->table, name, PL_TEXT, PL_WHOLE, NULL);
    bool ok = json_is_array(words);
    for (size_t i = 0; ok && i < json_array_size(words); i++) {
        const char *word = json_string_value(json_array_get(words, i));
        ok = word != NULL;
        if (ok)
            pl_column_add_text(column, pl_str_of(word));
    }
    json_decref(words);
    return ok || pl_fail(err, "it is not a JSON list of strings");
}

static bool read_entries(const input *in, json_t *header, pl_error *err)
{
    const char *name;
    json_t *entry;
    json_t *metadata = json_object_get(header, METADATA);
    json_object_foreach(metadata, name, entry)
        if (pl_name_in_group(name, "vocab") && (!in->wanted || in->wanted(name, in->context)) &&
            !read_vocab(in, name, entry, err))
            return pl_fail_in(err, "%s", name);
    json_object_foreach(header, name, entry)
        if (strcmp(name, METADATA) != 0 && (!in->wanted || in->wanted(name, in->context)) &&
            !read_tensor(in, name, entry, err))
            return pl_fail_in(err, "%s", name);
    return true;
}

bool pl_safetensors_read(const char *path, bool (*wanted)(const char *name, void *context), void *context,
                         pl_table *table, pl_error *err)
{
    input in = {.fd = open(path, O_RDONLY | O_CLOEXEC), .wanted = wanted, .context = context, .table = table};
    if (in.fd < 0)
        return pl_fail(err, "%s: %s", path, strerror(errno));
    json_t *header = read_header(&in, err);
    bool ok = header && read_entries(&in, header, err);
    json_decref(header);
    close(in.fd);
    return ok || pl_fail_in(err, "%s", path);
}

static void put_vocab(pl_bytes *header, const pl_vocab *vocab)
{
    pl_bytes list = {0};
    pl_printf(&list, "[");
    pl_each(word, &vocab->entries->names) {
        pl_printf(&list, "%s", list.count > 1 ? "," : "");
        pl_put_json_string(&list, *word);
    }
    pl_printf(&list, "]");
    pl_printf(header, ",\"vocab/%s\":", vocab->name);
    pl_put_json_string(header, (pl_str){list.at, list.count});
    pl_release(&list);
}

static size_t param_bytes(const pl_param *param)
{
    return (size_t)pl_shape_size(&param->shape) * sizeof(float);
}

bool pl_safetensors_write(pl_output_file *output, const pl_checkpoint *checkpoint, pl_error *err)
{
    pl_bytes header = {0};
    pl_printf(&header, "{\"" METADATA "\":{\"format\":\"pt\"");
    pl_each(vocab, &checkpoint->model->vocabs)
        put_vocab(&header, vocab);
    pl_printf(&header, "}");
    size_t offset = 0;
    pl_each(param, &checkpoint->model->params) {
        pl_printf(&header, ",\"%s\":{\"dtype\":\"F32\",\"shape\":%s,\"data_offsets\":[%zu,%zu]}", param->name,
                  pl_show_shape(&param->shape).text, offset, offset + param_bytes(param));
        offset += param_bytes(param);
    }
    pl_printf(&header, "}");
    while (header.count % sizeof(uint64_t)) /* so that the numbers are aligned */
        pl_push(&header, ' ');

    uint64_t length = header.count;
    bool ok = pl_output_write(output, &length, sizeof length, err) && pl_output_write(output, header.at, length, err);
    pl_each(param, &checkpoint->model->params)
        ok = ok && pl_output_write(output, pl_weights_of(checkpoint, param), param_bytes(param), err);
    pl_release(&header);
    return ok;
}
