/* The functions of defs. */
#include "base/range.h"
#include "batch/vm/walker.h"
#include "io/read/reader.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>

#define NATIVE(name) static bool name(pl_walker *w, pl_value *args, int count __attribute__((unused)), pl_value *out)

NATIVE(length)
{
    int64_t items = 0;
    bool ok = pl_walk_length(w, args[0], &items);
    *out = pl_number((double)items);
    return ok;
}

bool pl_walk_range(pl_walker *w, const pl_value *args, int count, pl_range *range)
{
    int64_t given[3] = {0, 0, 1}; /* start, stop, step */
    for (int i = 0; i < count; i++)
        if (!pl_walk_whole(w, args[i], "an argument of range", &given[i + (count == 1)]))
            return false;
    int64_t step = given[2];
    if (!step)
        return pl_walk_fail(w, "the step of range cannot be 0");
    *range = (pl_range){(double)given[0], (double)step, (double)pl_range_count(given[0], given[1], step)};
    return true;
}

NATIVE(range)
{
    pl_range numbers;
    if (!pl_walk_range(w, args, count, &numbers) || !pl_walk_list(w, numbers.count, out))
        return false;
    for (uint32_t i = 0; i < out->length; i++)
        out->items[i] = pl_number(numbers.start + i * numbers.step);
    return true;
}

/* A list of `count` tuples, which the caller fills through `*cells`. */
static bool make_tuples(pl_walker *w, size_t count, size_t width, pl_value *list, pl_value **cells)
{
    if (!pl_walk_list(w, (double)count * (double)(1 + width), list))
        return false;
    list->length = (uint32_t)count;
    *cells = list->items + count;
    for (size_t i = 0; i < count; i++)
        list->items[i] = (pl_value){.kind = PL_TUPLE, .length = (uint32_t)width, .items = *cells + i * width};
    return true;
}

NATIVE(zip)
{
    uint32_t shortest = count ? UINT32_MAX : 0;
    for (int i = 0; i < count; i++) {
        if (!pl_walk_items(w, args[i], &args[i]))
            return false;
        shortest = PL_MIN(shortest, args[i].length);
    }
    pl_value *cells;
    if (!make_tuples(w, shortest, (size_t)count, out, &cells))
        return false;
    for (uint32_t row = 0; row < shortest; row++)
        for (int i = 0; i < count; i++)
            *cells++ = args[i].items[row];
    return true;
}

NATIVE(enumerate)
{
    int64_t start = 0;
    pl_value items;
    pl_value *cells;
    if ((count == 2 && !pl_walk_whole(w, args[1], "the start of enumerate", &start)) ||
        !pl_walk_items(w, args[0], &items) || !make_tuples(w, items.length, 2, out, &cells))
        return false;
    for (uint32_t i = 0; i < items.length; i++) {
        *cells++ = pl_number((double)(start + i));
        *cells++ = items.items[i];
    }
    return true;
}

NATIVE(to_list)
{
    bool ok = pl_walk_items(w, args[0], out);
    out->kind = PL_LIST;
    return ok;
}

static bool copy_items(pl_walker *w, pl_value value, bool backwards, pl_value *out)
{
    pl_value items;
    if (!pl_walk_items(w, value, &items) || !pl_walk_list(w, items.length, out))
        return false;
    for (uint32_t i = 0; i < items.length; i++)
        out->items[i] = items.items[backwards ? items.length - 1 - i : i];
    return true;
}

NATIVE(reversed)
{
    return copy_items(w, args[0], true, out);
}

NATIVE(sorted)
{
    bool descending = false;
    return (count == 1 || pl_walk_truth(w, args[1], &descending)) && copy_items(w, args[0], false, out) &&
           pl_walk_sort(w, *out, descending);
}

/* Gives `wanted` if some item's truth is that, and else its opposite. */
static bool find_truth(pl_walker *w, pl_value value, bool wanted, pl_value *out)
{
    pl_value items;
    bool truth = !wanted;
    bool ok = pl_walk_items(w, value, &items);
    for (uint32_t i = 0; ok && i < items.length && truth != wanted; i++)
        ok = pl_walk_step(w) && pl_walk_truth(w, items.items[i], &truth);
    *out = pl_bool(truth);
    return ok;
}

NATIVE(any)
{
    return find_truth(w, args[0], true, out);
}

NATIVE(all)
{
    return find_truth(w, args[0], false, out);
}

static bool convert(pl_walker *w, pl_value value, bool whole, pl_value *out)
{
    *out = value.kind == PL_NUMBER ? value : pl_number(0);
    if (value.kind == PL_STRING)
        return pl_walk_parse_number(w, value, whole, &out->number);
    return pl_walk_number(w, value, whole ? "the argument of int" : "the argument of float", &out->number);
}

NATIVE(to_float)
{
    return convert(w, args[0], false, out);
}

NATIVE(to_int)
{
    if (args[0].kind == PL_STRING && args[0].length == 1 && isdigit((unsigned char)args[0].text[0])) { /* most labels */
        *out = pl_number(args[0].text[0] - '0');
        return true;
    }
    if (!convert(w, args[0], true, out))
        return false;
    if (!isfinite(out->number))
        return pl_walk_fail(w, "int needs a finite number, not %g", isnan(out->number) ? NAN : out->number);
    bool index = args[0].kind == PL_ENTRY || (pl_is_tensor(args[0]) && pl_walk_type(w, args[0])->kind == PL_TYPE_INDEX);
    if (index)
        out->origin = PL_WAS_INDEX;
    else if (out->origin != PL_WAS_INDEX)
        out->origin = 0;
    out->number = trunc(out->number) + 0.0;
    return true;
}

NATIVE(rounded)
{
    *out = pl_number(0);
    bool ok = pl_walk_number(w, args[0], "the argument of round", &out->number);
    out->number = rint(out->number) + 0.0;
    return ok;
}

NATIVE(to_text)
{
    pl_value value = args[0];
    *out = value;
    if (value.kind == PL_STRING)
        return true;
    if (value.kind != PL_BOOL && pl_is_numeric(value)) {
        double number;
        if (!pl_walk_number(w, value, "the argument of str", &number))
            return false;
        w->text.count = 0;
        if (!isfinite(number))
            pl_printf(&w->text, "%g", isnan(number) ? NAN : number);
        else if (pl_is_tensor(value))
            pl_put_float(&w->text, (float)number);
        else
            pl_put_double(&w->text, number);
    } else if (!pl_walk_json(w, value)) {
        return false;
    }
    *out = pl_walk_written(w);
    return true;
}

static bool need_text(pl_walker *w, pl_value value)
{
    return value.kind == PL_STRING ||
           pl_walk_fail(w, "%s needs a string, not %s", w->at->node->text.at, pl_kind_name(value));
}

NATIVE(tokens)
{
    if (!need_text(w, args[0]) || !need_text(w, args[count - 1]) || !pl_walk_afford(w, 0))
        return false;
    pl_str text = pl_value_text(args[0]);
    *out = count == 1 ? pl_split_tokens(text, &w->values) : pl_split_marking_lines(text, args[1], &w->values);
    return true;
}

NATIVE(chars)
{
    return need_text(w, args[0]) && pl_walk_chars(w, args[0], out);
}

NATIVE(lower)
{
    return need_text(w, args[0]) && pl_walk_lower(w, args[0], out);
}

NATIVE(parse)
{
    return need_text(w, args[0]) && need_text(w, args[1]) && pl_walk_afford(w, 0) &&
           pl_parse_text(pl_value_text(args[0]), pl_value_text(args[1]), &w->lasting, out, w->err);
}

const pl_native_info *pl_native_find(pl_str name)
{
    static const pl_native_info functions[] = {
        {"len", 1, 1, .native = length},
        {"range", 1, 3, .native = range},
        {"zip", 0, INT_MAX, .native = zip},
        {"enumerate", 1, 2, "start", .native = enumerate},
        {"reversed", 1, 1, .native = reversed},
        {"sorted", 1, 2, "reverse", .native = sorted},
        {"list", 1, 1, .native = to_list},
        {"any", 1, 1, .native = any},
        {"all", 1, 1, .native = all},
        {"int", 1, 1, .native = to_int},
        {"float", 1, 1, .native = to_float},
        {"round", 1, 1, .native = rounded},
        {"str", 1, 1, .native = to_text},
        {"tokens", 1, 2, .native = tokens},
        {"chars", 1, 1, .native = chars},
        {"lower", 1, 1, .native = lower},
        {"parse", 2, 2, .native = parse},
        {"collect", 2, 2, .native = pl_walk_collect},
        {"truncate", 0, INT_MAX, .native = pl_walk_truncate},
        {"top", 3, 3, .native = pl_walk_top},
        {"sum", 1, INT_MAX, .native = pl_walk_sum, .on_tensors = true},
        {"mean", 1, INT_MAX, .native = pl_walk_mean, .on_tensors = true},
        {"max", 1, INT_MAX, .native = pl_walk_max, .on_tensors = true},
        {"min", 1, INT_MAX, .native = pl_walk_min, .on_tensors = true},
        {"softmax", 1, INT_MAX, .native = pl_walk_softmax, .on_tensors = true},
        {"concat", 1, INT_MAX, .native = pl_walk_joined, .on_tensors = true},
        {"stack", 1, INT_MAX, .native = pl_walk_joined, .on_tensors = true},
        {"zeros", 1, INT_MAX, .native = pl_walk_zeros, .on_tensors = true},
    };
    for (size_t i = 0; i < PL_COUNT(functions); i++)
        if (pl_str_is(name, functions[i].name))
            return &functions[i];
    return NULL;
}
