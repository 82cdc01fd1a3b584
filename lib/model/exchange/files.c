#include "model/exchange/files.h"

#include "base/descriptor.h"
#include "io/read/lines.h"

#include <stdio.h>

const char *pl_path_in(pl_arena *arena, const char *folder, const char *name)
{
    size_t length = strlen(folder);
    size_t size = length + strlen(name) + 2;
    char *path = pl_take(arena, char, size);
    snprintf(path, size, "%s%s%s", folder, length && folder[length - 1] == '/' ? "" : "/", name);
    return path;
}

pl_str pl_peek_file(const char *path, pl_file_start *start)
{
    FILE *file = pl_is_regular_file(path) ? fopen(path, "rbe") : NULL;
    size_t length = file ? fread(start->bytes, 1, sizeof start->bytes - 1, file) : 0;
    if (file)
        (void)fclose(file);
    start->bytes[length] = '\0';
    return (pl_str){start->bytes, length};
}

bool pl_read_text(const char *path, pl_arena *arena, pl_str *text, pl_error *err)
{
    pl_lines lines;
    pl_bytes all = {0};
    pl_put(&all, pl_str_of(""));
    pl_read_status status = pl_lines_open(&lines, path, (pl_idle_hook){0}, err) ? PL_READ_EXAMPLE : PL_READ_FAILED;
    while (status == PL_READ_EXAMPLE && (status = pl_lines_next(&lines, err)) == PL_READ_EXAMPLE) {
        pl_put(&all, lines.line);
        pl_push(&all, '\n');
    }
    pl_lines_close(&lines);
    *text = pl_str_copy(arena, (pl_str){all.at, all.count});
    pl_release(&all);
    return status == PL_READ_END;
}
