#include "model/exchange/mapping.h"

#include "io/read/words.h"
#include "model/weights/tensors.h"

#include <inttypes.h>

enum { DEEPEST = 32, NAMES_LISTED = 16 };

bool pl_tensor_file_list(const pl_tensor_file *file, pl_error *err)
{
    size_t count = file->names.names.count;
    pl_error_set(err, "%s; it holds %s", err->text, count ? "" : "no tensors");
    for (size_t i = 0; i < PL_MIN(count, (size_t)NAMES_LISTED); i++)
        pl_error_set(err, "%s%s%.100s", err->text, i ? ", " : "", file->names.names.at[i].at);
    if (count > NAMES_LISTED)
        pl_error_set(err, "%s and %zu more", err->text, count - NAMES_LISTED);
    return false;
}

/* PyTorch puts these into the names of a module that is compiled or runs in parallel. */
static size_t wrapper_before(const char *path, const char *end)
{
    static const char *const wrappers[] = {"_orig_mod.", "module.", "_fsdp_wrapped_module.",
                                           "_checkpoint_wrapped_module."};
    for (size_t i = 0; i < PL_COUNT(wrappers); i++) {
        size_t length = strlen(wrappers[i]);
        size_t room = (size_t)(end - path);
        if (room >= length && !memcmp(end - length, wrappers[i], length) &&
            (room == length || strchr("./", *(end - length - 1))))
            return length;
    }
    return 0;
}

pl_name_match pl_match_name(const char *path, pl_str name)
{
    bool rooted = name.length && name.at[0] == '/';
    name = pl_after(name, rooted);
    if (pl_str_is(name, path))
        return PL_NAME_EXACT;
    const char *rest = path + strlen(path); /* all that is before it is still to be matched */
    for (; name.length; name.length--, rest--) {
        for (size_t length; (length = wrapper_before(path, rest)) && !wrapper_before(name.at, name.at + name.length);)
            rest -= length;
        if (rest == path || rest[-1] != name.at[name.length - 1])
            return PL_NAME_DIFFERS;
    }
    for (size_t length; (length = wrapper_before(path, rest));)
        rest -= length;
    if (rest == path)
        return PL_NAME_WRAPPED;
    return rooted            ? PL_NAME_DIFFERS
           : rest[-1] == '/' ? PL_NAME_AFTER_SLASH
           : rest[-1] == '.' ? PL_NAME_AFTER_DOT
                             : PL_NAME_DIFFERS;
}

const pl_column *pl_tensor_file_find(const pl_tensor_file *file, pl_str name, pl_error *err)
{
    const pl_column *found = NULL;
    const pl_column *rival = NULL;
    pl_name_match best = PL_NAME_AFTER_DOT;
    pl_each(column, &file->table.columns) {
        pl_name_match match = pl_match_name((*column)->name, name);
        if (match >= best && !(found && !strcmp(found->name, (*column)->name))) { /* shards repeat their lists */
            rival = match == best ? found : NULL;
            found = *column;
            best = match;
        }
    }
    if (rival)
        pl_error_set(err, "'%.*s' may be %s or %s", PL_STR_ARG(name), rival->name, found->name);
    if (!found) {
        pl_error_set(err, "the file has no '%.*s'", PL_STR_ARG(name));
        pl_tensor_file_list(file, err);
    }
    return rival ? NULL : found;
}

bool pl_tensor_of_column(const pl_column *column, pl_arena *arena, pl_tensor *tensor, pl_error *err)
{
    if (!pl_tensor_shape(column, &tensor->shape, err))
        return false;
    if (!column->data.count)
        return pl_fail(err, "/%s is empty", column->name);
    float *values =
        column->dtype == PL_F32 ? (void *)column->data.at : pl_take(arena, float, pl_shape_size(&tensor->shape));
    tensor->values = values;
    return pl_tensor_read(column, &tensor->shape, values, err);
}

typedef struct {
    const char *next;
    const pl_tensor_file *file;
    pl_arena *arena;
    pl_error *err;
    int depth;
} parser;

/* Gives the tensor a new shape and room for its values. */
static float *remake(parser *p, pl_tensor *tensor, pl_shape shape)
{
    float *values = pl_take(p->arena, float, pl_shape_size(&shape));
    *tensor = (pl_tensor){shape, values};
    return values;
}

static bool fail_shapes(parser *p, const char *verb, const pl_shape *a, const pl_shape *b)
{
    return pl_fail(p->err, "cannot %s the shapes %s and %s", verb, pl_show_shape(a).text, pl_show_shape(b).text);
}

static bool add(parser *p, pl_tensor *sum, const pl_tensor *more)
{
    if (!pl_shape_equal(&sum->shape, &more->shape))
        return fail_shapes(p, "add", &sum->shape, &more->shape);
    const float *first = sum->values;
    float *values = remake(p, sum, sum->shape);
    for (int64_t i = 0, size = pl_shape_size(&sum->shape); i < size; i++)
        values[i] = first[i] + more->values[i];
    return true;
}

/* Reverses the axes. */
static void transpose(parser *p, pl_tensor *tensor)
{
    const pl_tensor old = *tensor;
    pl_shape shape = {.rank = old.shape.rank};
    for (int i = 0; i < shape.rank; i++)
        shape.dim[i] = old.shape.dim[shape.rank - 1 - i];
    float *values = remake(p, tensor, shape);
    for (int64_t i = 0, size = pl_shape_size(&shape); i < size; i++) {
        int64_t place = 0;
        int64_t rest = i;
        for (int axis = 0; axis < shape.rank; rest /= shape.dim[axis++])
            place = place * shape.dim[axis] + rest % shape.dim[axis];
        values[place] = old.values[i];
    }
}

static bool join(parser *p, pl_tensor *whole, const pl_tensor *more, bool last_axis)
{
    const pl_tensor old = *whole;
    int64_t axis = last_axis && old.shape.rank ? old.shape.rank - 1 : 0;
    pl_shape shape = old.shape;
    shape.dim[axis] = more->shape.dim[axis];
    if (!shape.rank || !pl_shape_equal(&shape, &more->shape))
        return fail_shapes(p, "join", &old.shape, &more->shape);
    shape.dim[axis] += old.shape.dim[axis];
    float *values = remake(p, whole, shape);
    int64_t runs = last_axis ? pl_shape_size(&shape) / shape.dim[axis] : 1;
    int64_t left = pl_shape_size(&old.shape) / runs;
    int64_t right = pl_shape_size(&more->shape) / runs;
    for (int64_t run = 0; run < runs; run++) {
        values = mempcpy(values, old.values + run * left, (size_t)left * sizeof(float));
        values = mempcpy(values, more->values + run * right, (size_t)right * sizeof(float));
    }
    return true;
}

static bool add_axis(parser *p, pl_tensor *tensor)
{
    if (tensor->shape.rank == PL_MAX_RANK)
        return pl_fail(p->err, "a tensor has at most %d axes", PL_MAX_RANK);
    memmove(tensor->shape.dim + 1, tensor->shape.dim, (size_t)tensor->shape.rank++ * sizeof *tensor->shape.dim);
    tensor->shape.dim[0] = 1;
    return true;
}

/* The first axis has a block for each letter of `from`. */
static bool pick_gates(parser *p, pl_tensor *tensor, pl_str from, pl_str to)
{
    const pl_tensor old = *tensor;
    int64_t blocks = (int64_t)from.length;
    if (!old.shape.rank || old.shape.dim[0] % blocks)
        return pl_fail(p->err, "the first axis of %s does not split into %" PRId64 " gates",
                       pl_show_shape(&old.shape).text, blocks);
    pl_shape shape = old.shape;
    shape.dim[0] = shape.dim[0] / blocks * (int64_t)to.length;
    float *values = remake(p, tensor, shape);
    int64_t size = pl_shape_size(&old.shape) / blocks;
    for (size_t i = 0; i < to.length; i++) {
        if (pl_count_byte(from, to.at[i]) != 1)
            return pl_fail(p->err, "'%.*s' must hold each letter of '%.*s' once", PL_STR_ARG(from), PL_STR_ARG(to));
        int64_t block = (const char *)memchr(from.at, to.at[i], from.length) - from.at;
        values = mempcpy(values, old.values + block * size, (size_t)size * sizeof(float));
    }
    return true;
}

static bool accept(parser *p, char mark)
{
    p->next += strspn(p->next, " \t\n");
    if (*p->next != mark)
        return false;
    p->next += mark != '\0';
    return true;
}

static bool fail_expecting(parser *p, const char *what)
{
    if (!*p->next)
        return pl_fail(p->err, "expected %s at the end", what);
    return pl_fail(p->err, "expected %s before '%.40s'", what, p->next);
}

static bool parse_name(parser *p, pl_str *name)
{
    bool quoted = accept(p, '"');
    *name = (pl_str){p->next, strcspn(p->next, quoted ? "\"" : " \t\n,()+\"")};
    p->next += name->length;
    return (name->length || fail_expecting(p, "a name")) && (!quoted || accept(p, '"') || fail_expecting(p, "'\"'"));
}

static bool parse_next_name(parser *p, pl_str *name)
{
    return accept(p, ',') ? parse_name(p, name) : fail_expecting(p, "','");
}

static bool parse_reshape(parser *p, pl_tensor *tensor)
{
    pl_shape shape = {0};
    int64_t size = 1;
    while (accept(p, ',')) {
        pl_str digits;
        if (!parse_name(p, &digits))
            return false;
        int64_t length = pl_parse_whole(digits);
        if (shape.rank == PL_MAX_RANK || length < 1 || __builtin_mul_overflow(size, length, &size))
            return pl_fail(p->err, "reshape takes up to %d sizes from 1", PL_MAX_RANK);
        shape.dim[shape.rank++] = length;
    }
    if (size != pl_shape_size(&tensor->shape))
        return fail_shapes(p, "reshape between", &tensor->shape, &shape);
    tensor->shape = shape;
    return true;
}

/* NOLINTBEGIN(misc-no-recursion): the depth is bounded by DEEPEST. */
static bool parse_sum(parser *p, pl_tensor *tensor);

/* What follows a function's first argument, which is in `tensor`. */
static bool parse_call(parser *p, pl_str function, pl_tensor *tensor)
{
    pl_str from;
    pl_str to;
    if (pl_str_is(function, "gates"))
        return parse_next_name(p, &from) && parse_next_name(p, &to) && pick_gates(p, tensor, from, to);
    if (pl_str_is(function, "reshape"))
        return parse_reshape(p, tensor);
    if (pl_str_is(function, "transpose")) {
        transpose(p, tensor);
        return true;
    }
    bool stack = pl_str_is(function, "stack");
    bool beside = pl_str_is(function, "beside");
    if (!stack && !beside && !pl_str_is(function, "concat"))
        return pl_fail(p->err, "'%.*s' is not transpose, concat, beside, stack, gates or reshape",
                       PL_STR_ARG(function));
    bool ok = !stack || add_axis(p, tensor);
    for (pl_tensor more; ok && accept(p, ',');)
        ok = parse_sum(p, &more) && (!stack || add_axis(p, &more)) && join(p, tensor, &more, beside);
    return ok;
}

static bool parse_term(parser *p, pl_tensor *tensor)
{
    pl_str name;
    if (!parse_name(p, &name))
        return false;
    if (accept(p, '('))
        return parse_sum(p, tensor) && parse_call(p, name, tensor) && (accept(p, ')') || fail_expecting(p, "')'"));
    const pl_column *column = pl_tensor_file_find(p->file, name, p->err);
    return column && pl_tensor_of_column(column, p->arena, tensor, p->err);
}

static bool parse_sum(parser *p, pl_tensor *tensor)
{
    if (++p->depth > DEEPEST)
        return pl_fail(p->err, "calls may be nested %d deep", DEEPEST);
    bool ok = parse_term(p, tensor);
    for (pl_tensor more; ok && accept(p, '+');)
        ok = parse_term(p, &more) && add(p, tensor, &more);
    p->depth--;
    return ok;
}
/* NOLINTEND(misc-no-recursion) */

bool pl_mapping_mentions(const char *expression, const char *path)
{
    pl_error ignored;
    parser p = {.next = expression, .err = &ignored};
    for (pl_str name; *(p.next += strspn(p.next, " \t\n,()+")) && parse_name(&p, &name);)
        if (pl_match_name(path, name))
            return true;
    return false;
}

bool pl_mapping_evaluate(const char *expression, const pl_tensor_file *file, pl_arena *arena, pl_tensor *tensor,
                         pl_error *err)
{
    parser p = {.next = expression, .file = file, .arena = arena, .err = err};
    return parse_sum(&p, tensor) && (accept(&p, '\0') || fail_expecting(&p, "'+' or the end"));
}
