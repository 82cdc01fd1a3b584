#include "io/store/attributes.h"

#include "io/store/dataset.h"
#include "io/store/dataset_writer.h"

#include <inttypes.h>

static bool write_attribute(pl_container *container, const pl_attribute *entry, pl_error *err)
{
    hid_t type = pl_string_type(strlen(entry->text));
    hid_t space = H5Screate(H5S_SCALAR);
    hid_t attribute = H5Acreate2(container->file, entry->name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    bool ok = pl_container_check(container, attribute, err) &&
              pl_container_check(container, H5Awrite(attribute, type, entry->text), err) &&
              pl_container_check(container, H5Aclose(attribute), err);
    H5Sclose(space);
    H5Tclose(type);
    return ok;
}

static bool write_long_attribute(pl_container *container, const pl_attribute *entry, pl_error *err)
{
    pl_table table = {0};
    pl_bytes path = {0};
    pl_printf(&path, PL_LONG_ATTRIBUTES "/%s", entry->name);
    pl_column *column = pl_table_column(&table, path.at, PL_TEXT, PL_WHOLE, NULL);
    pl_column_add_text(column, pl_str_of(entry->text));
    bool ok = pl_write_dataset(container, path.at, column, err);
    pl_release(&path);
    pl_table_free(&table);
    return ok;
}

bool pl_attributes_write(pl_container *container, const pl_header *header, pl_error *err)
{
    pl_each(entry, header)
        if (!(strlen(entry->text) < PL_HEADER_ROOM ? write_attribute : write_long_attribute)(container, entry, err))
            return false;
    return true;
}

static herr_t read_text(hid_t attribute, hid_t type, pl_bytes *text)
{
    if (H5Tget_class(type) == H5T_INTEGER) {
        int64_t number = 0;
        herr_t status = H5Aread(attribute, H5T_NATIVE_INT64, &number);
        pl_printf(text, "%" PRId64, number);
        return status;
    }
    pl_string_form form = pl_string_form_of(type);
    void *stored = pl_alloc(form.width, 1);
    herr_t status = H5Aread(attribute, type, stored);
    if (status >= 0) {
        pl_put(text, pl_stored_string(form, stored));
        pl_stored_strings_free(form, stored, 1);
    }
    free(stored);
    return status;
}

typedef struct {
    pl_container *container;
    pl_header *header;
    pl_error *err;
    bool reported;
    const char *name; /* of the attribute at hand */
    bool empty;
} reading;

static bool read_attribute(void *context, pl_error *err)
{
    const reading *state = context;
    hid_t attribute = H5Aopen(state->container->file, state->name, H5P_DEFAULT);
    if (!pl_container_check(state->container, attribute, err))
        return false;
    hid_t type = H5Aget_type(attribute);
    hid_t space = H5Aget_space(attribute);
    H5T_class_t class = H5Tget_class(type);
    bool is_attribute = (class == H5T_STRING || class == H5T_INTEGER) && H5Sget_simple_extent_npoints(space) == 1;
    pl_bytes text = {0};
    bool ok =
        !is_attribute || state->empty || pl_container_check(state->container, read_text(attribute, type, &text), err);
    if (text.at)
        pl_header_set(state->header, state->name, text.at);
    pl_release(&text);
    H5Sclose(space);
    H5Tclose(type);
    H5Aclose(attribute);
    return ok;
}

static herr_t visit_attribute(hid_t root, const char *name, const H5A_info_t *info, void *context)
{
    (void)root;
    reading *state = context;
    state->name = name;
    state->empty = !info->data_size;
    state->reported = !pl_guard(read_attribute, state, state->err);
    return state->reported ? -1 : 0;
}

bool pl_attributes_read(pl_container *container, pl_header *header, pl_error *err)
{
    reading state = {.container = container, .header = header, .err = err};
    herr_t status = H5Aiterate2(container->file, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, visit_attribute, &state);
    return !state.reported && pl_container_check(container, status, err);
}

void pl_put_column_line(pl_bytes *out, const pl_column *column)
{
    pl_printf(out, "%s %s %s\n", pl_layout_name(column->layout), pl_dtype_name(column->dtype), column->name);
}

static bool take_word(char **line, const char *word)
{
    size_t length = strlen(word);
    bool found = !strncmp(*line, word, length) && (*line)[length] == ' ';
    if (found)
        *line += length + 1;
    return found;
}

static bool parse_column_line(char *line, pl_table *table, pl_error *err)
{
    int layout = PL_EACH;
    int dtype = PL_U8;
    char *rest = line;
    while (layout <= PL_WHOLE && !take_word(&rest, pl_layout_name((pl_column_layout)layout)))
        layout++;
    while (dtype <= PL_TEXT && !take_word(&rest, pl_dtype_name((pl_dtype)dtype)))
        dtype++;
    if (layout > PL_WHOLE || dtype > PL_TEXT)
        return pl_fail(err, "the attribute '" PL_COLUMNS_ATTRIBUTE "' has a line that is not understood: %.80s", line);
    pl_table_column(table, rest, (pl_dtype)dtype, (pl_column_layout)layout, NULL);
    return true;
}

bool pl_parse_column_lines(const char *lines, pl_table *table, pl_error *err)
{
    char *copy = pl_copy_text(lines);
    char *state;
    bool ok = true;
    for (char *line = strtok_r(copy, "\n", &state); ok && line; line = strtok_r(NULL, "\n", &state))
        ok = parse_column_line(line, table, err);
    free(copy);
    return ok;
}
