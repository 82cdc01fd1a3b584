#include "model/exchange/safetensors.h"

#include "base/descriptor.h"
#include "base/json.h"
#include "model/exchange/files.h"
#include "model/weights/tensors.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <unistd.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as the format stores them");

typedef enum { SIGNED, UNSIGNED, IEEE, NO_INFINITY } number_kind;

typedef struct {
    const char *name;
    int bytes;
    number_kind kind;
    int fraction_bits;
} number_type;

static const number_type types[] = {
    {"F32", 4, IEEE, 23},    {"F64", 8, IEEE, 52},           {"F16", 2, IEEE, 10},     {"BF16", 2, IEEE, 7},
    {"F8_E5M2", 1, IEEE, 2}, {"F8_E4M3", 1, NO_INFINITY, 3}, {"I64", 8, SIGNED, 0},    {"I32", 4, SIGNED, 0},
    {"I16", 2, SIGNED, 0},   {"I8", 1, SIGNED, 0},           {"U64", 8, UNSIGNED, 0},  {"U32", 4, UNSIGNED, 0},
    {"U16", 2, UNSIGNED, 0}, {"U8", 1, UNSIGNED, 0},         {"BOOL", 1, UNSIGNED, 0},
};

static float decode(uint64_t bits, const number_type *type)
{
    int width = 8 * type->bytes;
    if (type->kind == UNSIGNED)
        return (float)bits;
    if (type->kind == SIGNED)
        return (float)((int64_t)(bits << (64 - width)) >> (64 - width));
    if (width == 16 && type->fraction_bits == 7) { /* BF16 is the upper half of a float */
        float number;
        memcpy(&number, &(uint32_t){(uint32_t)bits << 16}, sizeof number);
        return number;
    }
    uint64_t one = (uint64_t)1 << type->fraction_bits;
    uint64_t fraction = bits & (one - 1);
    int highest = (1 << (width - 1 - type->fraction_bits)) - 1;
    int exponent = (int)(bits >> type->fraction_bits) & highest;
    double size =
        ldexp((double)(exponent ? one + fraction : fraction), PL_MAX(exponent, 1) - highest / 2 - type->fraction_bits);
    if (exponent == highest && (type->kind == IEEE || fraction == one - 1))
        size = fraction ? NAN : INFINITY;
    return (float)(bits >> (width - 1) ? -size : size);
}

bool pl_safetensors_starts(pl_str start)
{
    return start.length > sizeof(uint64_t) && !memcmp(start.at + sizeof(uint32_t), "\0\0\0\0{", sizeof(uint32_t) + 1);
}

static bool list_shards(const char *index, pl_arena *arena, pl_paths *paths, pl_error *err)
{
    pl_str text;
    pl_value root;
    if (!pl_read_text(index, arena, &text, err) || !pl_json_parse_in(index, 1, text, arena, &root, err))
        return false;
    const pl_value *map = pl_json_member(&root, "weight_map", PL_RECORD);
    if (!map || !map->length)
        return pl_fail(err, "%s: this JSON has no weight_map, so it is no index of safetensors", index);
    const char *slash = strrchr(index, '/');
    const char *folder = slash ? pl_str_copy(arena, (pl_str){index, (size_t)(slash - index)}).at : ".";
    pl_names seen = {0};
    bool ok = true;
    for (uint32_t i = 0; ok && i < map->length; i++) {
        pl_value shard = map->record->fields[i];
        size_t count = seen.names.count;
        ok = shard.kind == PL_STRING || pl_fail(err, "%s: the weight_map must give files' names", index);
        if (ok && (size_t)pl_names_add(&seen, pl_value_text(shard)) == count)
            pl_push(paths, pl_path_in(arena, folder, shard.text));
    }
    pl_names_free(&seen);
    return ok;
}

static bool is_json_object(pl_str start)
{
    const char *brace = start.at + strspn(start.at, "\xef\xbb\xbf \t\r\n");
    return *brace == '{' && brace[1 + strspn(brace + 1, " \t\r\n")] == '"';
}

bool pl_safetensors_list(const char *path, pl_arena *arena, pl_paths *paths, pl_error *err)
{
    if (pl_is_folder(path)) {
        const char *whole = pl_path_in(arena, path, "model.safetensors");
        const char *index = pl_path_in(arena, path, "model.safetensors.index.json");
        if (access(whole, F_OK) && access(index, F_OK))
            return pl_fail(err, "%s has no model.safetensors, nor an index of shards%s", path,
                           access(pl_path_in(arena, path, "pytorch_model.bin"), F_OK)
                               ? ""
                               : "; pytorch_model.bin is a pickle, which save_pretrained in transformers converts");
        path = access(whole, F_OK) ? index : whole;
    }
    pl_file_start start;
    if (is_json_object(pl_peek_file(path, &start)))
        return list_shards(path, arena, paths, err);
    pl_push(paths, path);
    return true;
}

static bool read_at(const pl_safetensors *file, int64_t offset, void *bytes, size_t length, pl_error *err)
{
    ssize_t count = lseek(file->fd, offset, SEEK_SET) < 0 ? -1 : pl_read_all(file->fd, bytes, length);
    return (size_t)count == length || pl_fail(err, "%s", count < 0 ? strerror(errno) : "it is cut short");
}

static bool read_header(pl_safetensors *file, pl_error *err)
{
    int64_t size = lseek(file->fd, 0, SEEK_END);
    uint64_t length;
    if (!read_at(file, 0, &length, sizeof length, err))
        return false;
    if (length > (uint64_t)size - sizeof length)
        return pl_fail(err, "%s",
                       memcmp(&length, "version ", sizeof length)
                           ? "it is cut short, or is not a safetensors file"
                           : "it is a pointer of Git LFS; `git lfs pull` fetches the weights");
    file->data_start = (int64_t)(sizeof length + length);
    file->data_bytes = size - file->data_start;
    char *text = pl_take(&file->storage, char, length);
    if (!read_at(file, sizeof length, text, length, err))
        return false;
    if (!pl_json_parse((pl_str){text, length}, &file->storage, &file->header, err))
        return pl_fail_in(err, "the header is not JSON");
    return file->header.kind == PL_RECORD || pl_fail(err, "the header is not a JSON object");
}

bool pl_safetensors_open(pl_safetensors *file, const char *path, pl_error *err)
{
    *file = (pl_safetensors){.path = path, .fd = open(path, O_RDONLY | O_CLOEXEC)};
    if (file->fd < 0)
        return pl_fail(err, "%s: %s", path, strerror(errno));
    return read_header(file, err) || pl_fail_in(err, "%s", path);
}

void pl_safetensors_close(pl_safetensors *file)
{
    if (file->fd >= 0)
        close(file->fd);
    pl_arena_free(&file->storage);
}

typedef struct {
    const number_type *type;
    pl_shape shape;
    int64_t start;
} layout;

/* Returns the bytes that a tensor of these sizes takes, or -1. */
static int64_t take_shape(const pl_value *sizes, layout *tensor)
{
    if (sizes->length > PL_MAX_RANK)
        return -1;
    tensor->shape = (pl_shape){.rank = sizes->length};
    int64_t bytes = tensor->type->bytes;
    for (uint32_t i = 0; i < sizes->length; i++) {
        int64_t *size = &tensor->shape.dim[i];
        if (!pl_value_whole(sizes->items[i], size) || *size < 1 || __builtin_mul_overflow(bytes, *size, &bytes))
            return -1;
    }
    return bytes;
}

static bool take_layout(const pl_safetensors *file, const pl_value *entry, layout *tensor, pl_error *err)
{
    const pl_value *type = pl_json_member(entry, "dtype", PL_STRING);
    const pl_value *sizes = pl_json_member(entry, "shape", PL_LIST);
    const pl_value *ends = pl_json_member(entry, "data_offsets", PL_LIST);
    int64_t end;
    if (!type || !sizes || !ends || ends->length != 2 || !pl_value_whole(ends->items[0], &tensor->start) ||
        !pl_value_whole(ends->items[1], &end))
        return pl_fail(err, "it needs a dtype, a shape and data_offsets");
    for (tensor->type = types; strcmp(tensor->type->name, type->text) != 0;)
        if (++tensor->type == types + PL_COUNT(types))
            return pl_fail(err, "its type, %.20s, is not read; convert it to float32", type->text);
    int64_t bytes = take_shape(sizes, tensor);
    if (bytes < 0)
        return pl_fail(err, "its shape is not a list of up to %d sizes from 1", PL_MAX_RANK);
    if (tensor->start < 0 || end < tensor->start || end - tensor->start != bytes)
        return pl_fail(err, "its data_offsets do not fit its shape");
    return end <= file->data_bytes || pl_fail(err, "the file is cut short");
}

static bool blame(const pl_safetensors *file, uint32_t tensor, pl_error *err)
{
    return pl_fail_in(err, "%s: %s", file->path, file->header.record->keys[tensor].at);
}

bool pl_safetensors_shape(const pl_safetensors *file, uint32_t tensor, pl_shape *shape, pl_error *err)
{
    layout found;
    if (!take_layout(file, &file->header.record->fields[tensor], &found, err))
        return blame(file, tensor, err);
    *shape = found.shape;
    return true;
}

static bool read_numbers(const pl_safetensors *file, const layout *tensor, float *values, pl_error *err)
{
    enum { BLOCK = 8192 };
    const number_type *type = tensor->type;
    int64_t count = pl_shape_size(&tensor->shape);
    int64_t start = file->data_start + tensor->start;
    if (type == &types[0])
        return read_at(file, start, values, (size_t)count * sizeof *values, err);
    char bytes[BLOCK * sizeof(uint64_t)] = {0};
    uint64_t mask = UINT64_MAX >> (64 - 8 * type->bytes);
    for (int64_t done = 0; done < count; done += BLOCK) {
        int64_t length = PL_MIN(BLOCK, count - done);
        if (!read_at(file, start + done * type->bytes, bytes, (size_t)(length * type->bytes), err))
            return false;
        for (int64_t i = 0; i < length; i++) {
            uint64_t bits;
            memcpy(&bits, bytes + i * type->bytes, sizeof bits);
            values[done + i] = decode(bits & mask, type);
        }
    }
    return true;
}

bool pl_safetensors_load(const pl_safetensors *file, uint32_t tensor, float *values, pl_error *err)
{
    layout found;
    return (take_layout(file, &file->header.record->fields[tensor], &found, err) &&
            read_numbers(file, &found, values, err)) ||
           blame(file, tensor, err);
}

static bool read_tensor(const pl_safetensors *file, uint32_t tensor, pl_table *table, pl_error *err)
{
    const char *name = file->header.record->keys[tensor].at;
    pl_shape shape;
    if (pl_table_find(table, name))
        return pl_fail(err, "%s: %s: a vocabulary has the same name", file->path, name);
    if (!pl_safetensors_shape(file, tensor, &shape, err))
        return false;
    pl_shape row = pl_row_shape(&shape);
    pl_column *column = pl_table_column(table, name, PL_F32, PL_WHOLE, &row);
    column->scalar = !shape.rank;
    return pl_safetensors_load(file, tensor, pl_column_extend(column, (size_t)pl_row_count(&shape)), err);
}

static bool read_vocab(pl_safetensors *file, const char *name, pl_value text, pl_table *table, pl_error *err)
{
    pl_column *column = pl_table_column(table, name, PL_TEXT, PL_WHOLE, NULL);
    pl_value words;
    bool ok = text.kind == PL_STRING && pl_json_parse(pl_value_text(text), &file->storage, &words, err) &&
              words.kind == PL_LIST;
    for (uint32_t i = 0; ok && i < words.length; i++) {
        ok = words.items[i].kind == PL_STRING;
        if (ok)
            pl_column_add_text(column, pl_value_text(words.items[i]));
    }
    return ok || pl_fail(err, "%s: %s: it is not a JSON list of strings", file->path, name);
}

bool pl_safetensors_read(const char *path, bool (*wanted)(const char *name, void *context), void *context,
                         pl_table *table, pl_error *err)
{
    pl_safetensors file;
    bool ok = pl_safetensors_open(&file, path, err);
    const pl_value *metadata = ok ? pl_json_member(&file.header, PL_SAFETENSORS_METADATA, PL_RECORD) : NULL;
    for (uint32_t i = 0; ok && metadata && i < metadata->length; i++) {
        const char *name = metadata->record->keys[i].at;
        if (pl_name_in_group(name, "vocab") && (!wanted || wanted(name, context)))
            ok = read_vocab(&file, name, metadata->record->fields[i], table, err);
    }
    for (uint32_t i = 0; ok && i < file.header.length; i++) {
        const char *name = file.header.record->keys[i].at;
        if (strcmp(name, PL_SAFETENSORS_METADATA) != 0 && (!wanted || wanted(name, context)))
            ok = read_tensor(&file, i, table, err);
    }
    pl_safetensors_close(&file);
    return ok;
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

static size_t bytes_of(const pl_named_tensor *tensor)
{
    return (size_t)pl_shape_size(&tensor->shape) * sizeof(float);
}

bool pl_safetensors_write(pl_output_file *output, const pl_named_tensor *tensors, size_t count, const pl_model *model,
                          pl_error *err)
{
    pl_bytes header = {0};
    pl_printf(&header, "{\"" PL_SAFETENSORS_METADATA "\":{\"format\":\"pt\"");
    for (size_t i = 0; model && i < model->vocabs.count; i++)
        put_vocab(&header, &model->vocabs.at[i]);
    pl_printf(&header, "}");
    for (size_t i = 0, offset = 0; i < count; offset += bytes_of(&tensors[i++])) {
        pl_put_json_key(&header, tensors[i].name);
        pl_printf(&header, "{\"dtype\":\"F32\",\"shape\":%s,\"data_offsets\":[%zu,%zu]}",
                  pl_show_shape(&tensors[i].shape).text, offset, offset + bytes_of(&tensors[i]));
    }
    pl_printf(&header, "}");
    while (header.count % sizeof(uint64_t)) /* so that the numbers are aligned */
        pl_push(&header, ' ');

    uint64_t length = header.count;
    bool ok = pl_output_write(output, &length, sizeof length, err) && pl_output_write(output, header.at, length, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = pl_output_write(output, tensors[i].values, bytes_of(&tensors[i]), err);
    pl_release(&header);
    return ok;
}
