/* The functions of defs. */
#include "base/range.h"
#include "batch/vm/builder.h"
#include "io/read/reader.h"

#include <float.h>
#include <limits.h>
#include <math.h>

static PL_NATIVE(length)
{
    int64_t items = 0;
    bool ok = pl_vm_length(vm, args[0], &items);
    *out = pl_number((double)items);
    return ok;
}

bool pl_vm_range(pl_vm *vm, const pl_value *args, int count, pl_range *range)
{
    int64_t given[3] = {0, 0, 1}; /* start, stop, step */
    for (int i = 0; i < count; i++)
        if (!pl_vm_whole(vm, args[i], "an argument of range", &given[i + (count == 1)]))
            return false;
    int64_t step = given[2];
    if (!step)
        return pl_vm_fail(vm, "the step of range cannot be 0");
    *range = (pl_range){(double)given[0], (double)step, (double)pl_range_count(given[0], given[1], step)};
    return true;
}

static PL_NATIVE(range)
{
    pl_range numbers;
    if (!pl_vm_range(vm, args, count, &numbers) || !pl_vm_list(vm, numbers.count, out))
        return false;
    for (uint32_t i = 0; i < out->length; i++)
        out->items[i] = pl_number(numbers.start + i * numbers.step);
    return true;
}

/* A list of `count` tuples, which the caller fills through `*cells`. */
static bool make_tuples(pl_vm *vm, size_t count, size_t width, pl_value *list, pl_value **cells)
{
    if (!pl_vm_list(vm, (double)count * (double)(1 + width), list))
        return false;
    list->length = (uint32_t)count;
    *cells = list->items + count;
    for (size_t i = 0; i < count; i++)
        list->items[i] = (pl_value){.kind = PL_TUPLE, .length = (uint32_t)width, .items = *cells + i * width};
    return true;
}

PL_NATIVE(pl_vm_zip)
{
    uint32_t shortest = count ? UINT32_MAX : 0;
    for (int i = 0; i < count; i++) {
        if (!pl_vm_items(vm, args[i], &args[i]))
            return false;
        shortest = PL_MIN(shortest, args[i].length);
    }
    pl_value *cells;
    if (!make_tuples(vm, shortest, (size_t)count, out, &cells))
        return false;
    for (uint32_t row = 0; row < shortest; row++)
        for (int i = 0; i < count; i++)
            *cells++ = args[i].items[row];
    return true;
}

static PL_NATIVE(enumerate)
{
    int64_t start = 0;
    pl_value items;
    pl_value *cells;
    if ((count == 2 && !pl_vm_whole(vm, args[1], "the start of enumerate", &start)) ||
        !pl_vm_items(vm, args[0], &items) || !make_tuples(vm, items.length, 2, out, &cells))
        return false;
    for (uint32_t i = 0; i < items.length; i++) {
        *cells++ = pl_number((double)(start + i));
        *cells++ = items.items[i];
    }
    return true;
}

static PL_NATIVE(to_list)
{
    bool ok = pl_vm_items(vm, args[0], out);
    out->kind = PL_LIST;
    return ok;
}

static bool copy_items(pl_vm *vm, pl_value value, bool backwards, pl_value *out)
{
    pl_value items;
    if (!pl_vm_items(vm, value, &items) || !pl_vm_list(vm, items.length, out))
        return false;
    for (uint32_t i = 0; i < items.length; i++)
        out->items[i] = items.items[backwards ? items.length - 1 - i : i];
    return true;
}

static PL_NATIVE(reversed)
{
    return copy_items(vm, args[0], true, out);
}

static PL_NATIVE(sorted)
{
    bool descending = false;
    return (count == 1 || pl_vm_truth(vm, args[1], &descending)) && copy_items(vm, args[0], false, out) &&
           pl_vm_sort(vm, *out, descending);
}

/* Gives `wanted` if some item's truth is that, and else its opposite. */
static bool find_truth(pl_vm *vm, pl_value value, bool wanted, pl_value *out)
{
    pl_value items;
    bool truth = !wanted;
    bool ok = pl_is_tensor(value) ? pl_vm_read(vm, value, &items) : pl_vm_items(vm, value, &items);
    for (uint32_t i = 0; ok && i < items.length && truth != wanted; i++)
        ok = pl_vm_step(vm) && pl_vm_truth(vm, items.items[i], &truth);
    *out = pl_bool(truth);
    return ok;
}

static PL_NATIVE(any)
{
    return find_truth(vm, args[0], true, out);
}

static PL_NATIVE(all)
{
    return find_truth(vm, args[0], false, out);
}

static bool convert(pl_vm *vm, pl_value value, bool whole, pl_value *out)
{
    *out = value.kind == PL_NUMBER ? value : pl_number(0);
    out->origin &= ~PL_OPEN;
    if (value.kind == PL_STRING)
        return pl_vm_parse_number(vm, value, whole, out);
    return pl_vm_number(vm, value, whole ? "the argument of int" : "the argument of float", &out->number);
}

static bool has_many_numbers(const pl_vm *vm, pl_value value)
{
    const pl_type *type = pl_is_tensor(value) && !pl_vm_is_open(vm, value) ? pl_vm_type(vm, value) : NULL;
    return type && (type->free || type->size != 1);
}

/* As in a cell. */
static bool convert_each(pl_vm *vm, pl_value tensor, pl_value *out)
{
    int32_t builtin = pl_builtin_find(vm->tracer->registry, vm->at->node->text);
    pl_build_mark mark = pl_build_begin(vm);
    return pl_build_value(vm, tensor) && pl_build_group(vm, PL_FORM_BUILTIN, builtin, mark.parts) &&
           pl_build_end(vm, mark, true, out);
}

static PL_NATIVE(to_float)
{
    return has_many_numbers(vm, args[0]) ? convert_each(vm, args[0], out) : convert(vm, args[0], false, out);
}

static PL_NATIVE(to_int)
{
    if (has_many_numbers(vm, args[0]))
        return convert_each(vm, args[0], out);
    if (!convert(vm, args[0], true, out))
        return false;
    if (!isfinite(out->number))
        return pl_vm_fail(vm, "int needs a finite number, not %g", isnan(out->number) ? NAN : out->number);
    bool index = args[0].kind == PL_ENTRY || (pl_is_tensor(args[0]) && pl_vm_type(vm, args[0])->kind == PL_TYPE_INDEX);
    if (index)
        out->origin = PL_WAS_INDEX;
    else if (out->origin != PL_WAS_INDEX)
        out->origin = 0;
    out->number = trunc(out->number) + 0.0;
    return true;
}

static PL_NATIVE(rounded)
{
    enum { MOST_DIGITS = 340 };
    double number;
    int64_t digits = 0;
    if (!pl_vm_number(vm, args[0], "the argument of round", &number) ||
        (count == 2 && !pl_vm_whole(vm, args[1], "round's digits", &digits)))
        return false;
    double unit = pow(10, (double)PL_MIN(-digits, DBL_MAX_10_EXP));
    if (digits > 0) { /* printing rounds the number's exact value, and scaling would not */
        vm->text.count = 0;
        pl_printf(&vm->text, "%.*f", (int)PL_MIN(digits, MOST_DIGITS), number);
    }
    *out = pl_number((digits > 0 ? strtod(vm->text.at, NULL) : rint(number / unit) * unit) + 0.0);
    out->excess = args[0].kind == PL_NUMBER && digits >= 0 ? args[0].excess : 0;
    return true;
}

static PL_NATIVE(to_text)
{
    pl_value value = args[0];
    if (value.kind == PL_STRING) {
        *out = pl_string(pl_value_text(value));
        return true;
    }
    bool keeps_digits = value.kind == PL_NUMBER && !isinf(value.number) && !(fabs(value.number) < 0x1p53);
    if (value.kind != PL_BOOL && pl_is_numeric(value) && (!keeps_digits || (isnan(value.number) && !value.unquoted))) {
        double number;
        if (!pl_vm_number(vm, value, "the argument of str", &number))
            return false;
        vm->text.count = 0;
        pl_put_number(&vm->text, number, pl_is_tensor(value));
    } else if (!pl_vm_json(vm, value)) {
        return false;
    }
    *out = pl_vm_written(vm);
    return true;
}

static PL_NATIVE(type_name)
{
    static const char *const names[] = {
        [PL_NULL] = "null",     [PL_BOOL] = "bool",   [PL_NUMBER] = "number", [PL_STRING] = "string",
        [PL_LIST] = "list",     [PL_TUPLE] = "tuple", [PL_RECORD] = "record", [PL_TENSOR] = "tensor",
        [PL_WEIGHT] = "tensor", [PL_LAZY] = "tensor", [PL_VOCAB] = "vocab",   [PL_ENTRY] = "entry",
    };
    (void)vm;
    *out = pl_string(pl_str_of(names[args[0].kind]));
    return true;
}

static PL_NATIVE(tokens)
{
    if (!pl_vm_need_texts(vm, args, count) || !pl_vm_afford(vm, 0))
        return false;
    pl_str text = pl_value_text(args[0]);
    *out = count == 1 ? pl_split_tokens(text, &vm->values) : pl_split_marking_lines(text, args[1], &vm->values);
    return true;
}

static PL_NATIVE(chars)
{
    return pl_vm_need_texts(vm, args, count) && pl_vm_chars(vm, args[0], out);
}

static PL_NATIVE(shorten)
{
    int64_t longest;
    if (!pl_is_sequence(args[0]))
        return pl_vm_fail(vm, "shorten needs a list, not %s", pl_kind_name(args[0]));
    if (!pl_vm_whole(vm, args[1], "a length", &longest))
        return false;
    if (longest < 0)
        return pl_vm_fail(vm, "a list cannot be shortened to %lld items", (long long)longest);
    *out = args[0];
    if (longest >= args[0].length)
        return true;
    if (vm->options.shortened)
        ++*vm->options.shortened;
    if (!pl_vm_list(vm, (double)longest, out))
        return false;
    memcpy(out->items, args[0].items, (size_t)longest * sizeof *out->items);
    return true;
}

static PL_NATIVE(parse)
{
    return pl_vm_need_texts(vm, args, count) && pl_vm_afford(vm, 0) &&
           pl_parse_text(pl_value_text(args[0]), pl_value_text(args[1]), &vm->lasting, out, vm->err);
}

const pl_native_info *pl_native_find(pl_str name)
{
    static const pl_native_info functions[] = {
        {"len", 1, 1, .native = length},
        {"range", 1, 3, .native = range},
        {"zip", 0, INT_MAX, .native = pl_vm_zip},
        {"enumerate", 1, 2, "start", .native = enumerate},
        {"reversed", 1, 1, .native = reversed},
        {"sorted", 1, 2, "reverse", .native = sorted},
        {"list", 1, 1, .native = to_list},
        {"any", 1, 1, .native = any},
        {"all", 1, 1, .native = all},
        {"int", 1, 1, .native = to_int},
        {"float", 1, 1, .native = to_float},
        {"round", 1, 2, "ndigits", .native = rounded},
        {"str", 1, 1, .native = to_text},
        {"tokens", 1, 2, .native = tokens},
        {"chars", 1, 1, .native = chars},
        {"lower", 1, 1, .native = pl_vm_lower},
        {"upper", 1, 1, .native = pl_vm_upper},
        {"strip", 1, 2, .native = pl_vm_strip},
        {"join", 2, 2, .native = pl_vm_join_texts},
        {"replace", 3, 3, .native = pl_vm_replace},
        {"find", 2, 2, .native = pl_vm_find},
        {"startswith", 2, 2, .native = pl_vm_starts_with},
        {"endswith", 2, 2, .native = pl_vm_ends_with},
        {"type", 1, 1, .native = type_name},
        {"{}", 0, INT_MAX, .native = pl_vm_dict},
        {"dict", 0, INT_MAX, .native = pl_vm_dict},
        {"keys", 1, 1, .native = pl_vm_keys},
        {"values", 1, 1, .native = pl_vm_values},
        {"items", 1, 1, .native = pl_vm_pairs},
        {"get", 2, 3, "default", .native = pl_vm_get},
        {"print", 0, INT_MAX, .native = pl_vm_print},
        {"assert", 1, 2, .native = pl_vm_assert},
        {"wordpiece", 6, 6, .native = pl_vm_wordpiece},
        {"shorten", 2, 2, .native = shorten},
        {"parse", 2, 2, .native = parse},
        {"collect", 2, 2, .native = pl_vm_collect},
        {"truncate", 0, INT_MAX, .native = pl_vm_truncate},
        {"top", 3, 3, .native = pl_vm_top},
        {"sum", 1, INT_MAX, .native = pl_vm_sum, .on_tensors = true},
        {"mean", 1, INT_MAX, .native = pl_vm_mean, .on_tensors = true},
        {"max", 1, INT_MAX, .native = pl_vm_max, .on_tensors = true},
        {"min", 1, INT_MAX, .native = pl_vm_min, .on_tensors = true},
        {"softmax", 1, INT_MAX, .native = pl_vm_softmax, .on_tensors = true},
        {"split", 1, INT_MAX, .native = pl_vm_split, .on_tensors = true},
        {"concat", 1, INT_MAX, .native = pl_vm_joined, .on_tensors = true},
        {"stack", 1, INT_MAX, .native = pl_vm_joined, .on_tensors = true},
        {"zeros", 1, INT_MAX, .native = pl_vm_zeros, .on_tensors = true},
    };
    for (size_t i = 0; i < PL_COUNT(functions); i++)
        if (pl_str_is(name, functions[i].name))
            return &functions[i];
    return NULL;
}
