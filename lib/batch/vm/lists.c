/* Making and walking lists.
 *
 * A list is a view of items that never change, so a slice is free. Joining leaves spare room around its result, and a
 * later join fills that room in place: `xs + [x]` and `[x] + xs` cost amortised O(1). Lists with room lie in regions of
 * their own, between two walls, so that looking just outside one is safe. */
#include "batch/vm/vm.h"

enum { FIRST_REGION = 256 };

bool pl_vm_list(pl_vm *vm, double length, pl_value *list)
{
    if (!pl_vm_afford(vm, length * sizeof(pl_value)))
        return false;
    *list = pl_list(&vm->values, (size_t)length);
    return true;
}

void pl_vm_empty_regions(pl_vm *vm)
{
    vm->region_bytes = 0;
    pl_each(region, &vm->regions)
        region->used = 0;
}

bool pl_vm_has_room(const pl_vm *vm, pl_value list)
{
    pl_each(region, &vm->regions)
        if ((uintptr_t)list.items - (uintptr_t)region->at < region->used * sizeof(pl_value))
            return true;
    return false;
}

static pl_value *take_from_region(pl_vm *vm, size_t count)
{
    vm->region_bytes += count * sizeof(pl_value);
    pl_list_region *found = NULL;
    pl_each(region, &vm->regions)
        if (!found && region->size - region->used >= count)
            found = region;
    if (!found) {
        size_t size = PL_MAX(count, vm->regions.count ? pl_last(&vm->regions).size * 3 / 2 : FIRST_REGION);
        pl_push(&vm->regions, (pl_list_region){.at = pl_resize(NULL, size, sizeof(pl_value)), .size = size});
        found = &pl_last(&vm->regions);
    }
    found->used += count;
    return found->at + found->used - count;
}

/* Whether the `count` places from `first` on, in `direction`, are spare. */
static bool is_room(const pl_value *first, size_t count, ptrdiff_t direction)
{
    for (; count && first->kind == PL_UNSET; count--)
        first += direction;
    return !count;
}

static void put_items(pl_value *to, pl_value list)
{
    if (list.length == 1)
        *to = list.items[0];
    else if (list.length)
        memcpy(to, list.items, list.length * sizeof *to);
}

static bool join_afresh(pl_vm *vm, pl_value a, pl_value b, pl_value *out)
{
    /* Most of the room goes on the side that is growing. */
    size_t length = (size_t)a.length + b.length;
    size_t before = length / (a.length < b.length ? 2 : 16);
    size_t after = length / (a.length < b.length ? 16 : 2) + 3;
    size_t size = 1 + before + length + after + 1;
    if (!pl_vm_afford(vm, (double)size * sizeof(pl_value)))
        return false;
    pl_value *block = take_from_region(vm, size);
    *out = (pl_value){.kind = a.kind, .length = (uint32_t)length, .items = block + 1 + before};
    block[0].kind = block[size - 1].kind = PL_WALL;
    for (size_t i = 0; i < before; i++)
        block[1 + i].kind = PL_UNSET;
    for (size_t i = 0; i < after; i++)
        out->items[length + i].kind = PL_UNSET;
    put_items(out->items, a);
    put_items(out->items + a.length, b);
    return true;
}

bool pl_vm_join(pl_vm *vm, pl_value a, pl_value b, pl_value *out)
{
    *out = (pl_value){.kind = a.kind, .length = a.length + b.length, .items = a.items};
    if (!b.length)
        return true;
    if (pl_vm_has_room(vm, a) && is_room(a.items + a.length, b.length, 1)) {
        put_items(a.items + a.length, b);
        return true;
    }
    if (pl_vm_has_room(vm, b) && is_room(b.items - 1, a.length, -1)) {
        out->items = b.items - a.length;
        put_items(out->items, a);
        return true;
    }
    return join_afresh(vm, a, b, out);
}

bool pl_vm_push(pl_vm *vm, pl_value list, pl_value item, pl_value *sole, pl_value *out)
{
    pl_value one = {.kind = PL_LIST, .length = 1, .items = &item};
    if (!sole)
        return pl_vm_join(vm, list, one, out);
    uint32_t beyond = pl_vm_has_room(vm, list) ? list.items[list.length].kind : PL_WALL;
    if (beyond == PL_UNSET || (beyond != PL_WALL && sole->kind == PL_BOOL)) {
        list.items[list.length++] = item;
        *out = list;
        return true;
    }
    *sole = pl_bool(true);
    return join_afresh(vm, list, one, out);
}

pl_value *pl_vm_visit_next(pl_vm *vm)
{
    for (; vm->cursors.count; vm->cursors.count--) {
        pl_vm_cursor *cursor = &pl_last(&vm->cursors);
        if (cursor->next < cursor->whole.length)
            return &pl_parts(cursor->whole)[cursor->next++];
    }
    return NULL;
}
