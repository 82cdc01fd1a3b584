/* Gathers a model's files, from the disk and from the bundled ones. */
#include "model/lang/bundled.h"
#include "model/lang/lexer.h"
#include "model/lang/suggest.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum { LARGEST_FILE = 4 << 20 };

#define BUNDLED_MARK "bundled:" /* starts a bundled file's name, so that none on disk is taken for it */
#define EXTENSION ".pleat"

static bool is_utf8(pl_str text)
{
    return pl_utf8_prefix(text) == text.length;
}

/* Keeps the text without a byte-order mark or carriage returns. */
static bool add_file(pl_source *source, const char *name, pl_str text, pl_error *err)
{
    if (source->files.count == PL_MAX_SOURCE_FILES)
        return pl_fail(err, "a model may have at most %d files", PL_MAX_SOURCE_FILES);
    if (!is_utf8(pl_str_of(name)))
        return pl_fail(err, "%s: the name of a model's file must be UTF-8", name);
    pl_bytes clean = {0};
    pl_put(&clean, pl_str_of(""));
    size_t start = text.length >= 3 && !memcmp(text.at, "\xef\xbb\xbf", 3) ? 3 : 0;
    for (int number = 1; start < text.length; number++) {
        pl_str line = {text.at + start, 0};
        while (start + line.length < text.length && line.at[line.length] != '\n' && line.at[line.length] != '\r')
            line.length++;
        if (!is_utf8(line)) {
            pl_release(&clean);
            return pl_fail(err, "%s:%d: this is not UTF-8 text, which a model must be", name, number);
        }
        pl_printf(&clean, "%.*s\n", PL_STR_ARG(line));
        start += line.length;
        start += start + 1 < text.length && !memcmp(text.at + start, "\r\n", 2) ? 2 : 1;
    }
    pl_push(&source->files, (pl_source_file){pl_copy_text(name), clean.at});
    return true;
}

static bool add_disk_file(pl_source *source, const char *path, pl_error *err)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return pl_fail(err, "%s: %s", path, strerror(errno));
    char *text = pl_resize(NULL, LARGEST_FILE + 1, 1);
    size_t length = fread(text, 1, LARGEST_FILE + 1, file);
    bool ok = !ferror(file) || pl_fail(err, "%s: %s", path, strerror(errno));
    ok = ok && (length <= LARGEST_FILE || pl_fail(err, "%s: too large to be a model's text", path));
    ok = ok && add_file(source, path, (pl_str){text, length}, err);
    free(text);
    fclose(file);
    return ok;
}

static bool add_bundled_file(pl_source *source, const pl_bundled_file *file, pl_error *err)
{
    char name[FILENAME_MAX];
    snprintf(name, sizeof name, BUNDLED_MARK "%s" EXTENSION, file->name);
    return add_file(source, name, pl_str_of(file->text), err);
}

/* The bundled file whose name, followed by `extension`, is `name`; or NULL. */
static const pl_bundled_file *find_bundled(const char *name, const char *extension)
{
    for (const pl_bundled_file *file = pl_bundled_files; file->name; file++) {
        size_t length = strlen(file->name);
        if (!strncmp(name, file->name, length) && !strcmp(name + length, extension))
            return file;
    }
    return NULL;
}

static bool is_bundled(const pl_source_file *file)
{
    return !strncmp(file->name, BUNDLED_MARK, strlen(BUNDLED_MARK));
}

static char *path_beside(const pl_source_file *importer, const char *name)
{
    const char *slash = strrchr(importer->name, '/');
    int folder = slash && name[0] != '/' ? (int)(slash + 1 - importer->name) : 0;
    pl_bytes path = {0};
    pl_printf(&path, "%.*s%s", folder, importer->name, name);
    return path.at;
}

/* Drops "." and "folder/..", going by the text alone, as the files may be long gone. Each part ends in a slash. */
static char *plain_path(const char *path)
{
    pl_bytes plain = {0};
    pl_put(&plain, pl_str_of(*path == '/' ? "/" : ""));
    for (int removable = 0; *path; path += *path == '/') {
        pl_str part = {path, strcspn(path, "/")};
        path += part.length;
        if (pl_str_is(part, "..") && removable) {
            removable--;
            for (plain.count--; plain.count && pl_last(&plain) != '/';)
                plain.count--;
            plain.at[plain.count] = '\0';
        } else if (part.length && !pl_str_is(part, ".")) {
            removable += !pl_str_is(part, "..");
            pl_printf(&plain, "%.*s/", PL_STR_ARG(part));
        }
    }
    return plain.at;
}

static int32_t find_file(const pl_source *source, const char *path)
{
    char *wanted = plain_path(path);
    int32_t found = -1;
    for (size_t i = 0; i < source->files.count && found < 0; i++) {
        char *name = plain_path(source->files.at[i].name);
        if (!strcmp(name, wanted))
            found = (int32_t)i;
        free(name);
    }
    free(wanted);
    return found;
}

int32_t pl_source_imported(const pl_source *source, int32_t importer, const char *name)
{
    char *path = path_beside(&source->files.at[importer], name);
    int32_t found = is_bundled(&source->files.at[importer]) ? -1 : find_file(source, path);
    free(path);
    if (found >= 0 && found != importer)
        return found;
    for (size_t i = 0; i < source->files.count; i++)
        if (is_bundled(&source->files.at[i]) && !strcmp(source->files.at[i].name + strlen(BUNDLED_MARK), name))
            return (int32_t)i;
    return -1;
}

/* A file that imports its own name means the bundled one. */
static bool add_import(pl_source *source, int32_t importer, const char *name, bool from_disk, pl_error *err)
{
    char *path = path_beside(&source->files.at[importer], name);
    const pl_bundled_file *bundled = find_bundled(name, EXTENSION);
    bool ok = true;
    if (from_disk && !is_bundled(&source->files.at[importer]) && find_file(source, path) < 0 && !access(path, F_OK))
        ok = add_disk_file(source, path, err);
    else if (pl_source_imported(source, importer, name) < 0)
        ok = bundled ? add_bundled_file(source, bundled, err)
                     : pl_fail(err, "there is no '%s' beside this file, or among the bundled ones", name);
    free(path);
    return ok;
}

static bool follow_imports(pl_source *source, bool from_disk, pl_error *err)
{
    pl_arena arena = {0};
    pl_tokens tokens = {0};
    bool ok = true;
    for (int32_t file = 0; ok && (size_t)file < source->files.count; file++) {
        tokens.count = 0;
        ok = pl_lex(source, file, &arena, &tokens, err);
        for (const pl_token *token = tokens.at; ok && token->kind != PL_TOKEN_END; token++) {
            ok = !pl_token_imports(token) || add_import(source, file, token[1].text.at, from_disk, err);
            if (!ok)
                pl_source_locate(source, token[1].at, err);
        }
    }
    pl_release(&tokens);
    pl_arena_free(&arena);
    return ok;
}

/* The other bundled files are only for models to import. */
static bool is_model(const pl_bundled_file *file)
{
    return file && strstr(file->text, "\ndef main(");
}

static bool fail_unknown_model(const char *name, pl_error *err)
{
    pl_suggestion near = {.typed = pl_str_of(name)};
    pl_bytes models = {0};
    for (const pl_bundled_file *file = pl_bundled_files; file->name; file++) {
        if (is_model(file)) {
            pl_suggest_offer(&near, pl_str_of(file->name));
            pl_printf(&models, "%s%s", models.count ? ", " : "", file->name);
        }
    }
    if (find_bundled(name, "")) {
        pl_error_set(err, "%s is not a model, but a file that models import (the bundled models are %s)", name,
                     models.at);
    } else {
        pl_error_set(err, "%s: no such file or bundled model (those are %s)", name, models.at);
        pl_suggest_tell(&near, err);
    }
    pl_release(&models);
    return false;
}

bool pl_source_read(pl_source *source, const char *path_or_name, pl_error *err)
{
    const pl_bundled_file *bundled = find_bundled(path_or_name, "");
    if (!is_model(bundled) && !strchr(path_or_name, '/') && access(path_or_name, F_OK))
        return fail_unknown_model(path_or_name, err);
    bool ok = is_model(bundled) ? add_bundled_file(source, bundled, err) : add_disk_file(source, path_or_name, err);
    return ok && follow_imports(source, true, err);
}

bool pl_source_from_text(pl_source *source, const char *name, const char *text, pl_error *err)
{
    return add_file(source, name, pl_str_of(text), err) && follow_imports(source, false, err);
}
