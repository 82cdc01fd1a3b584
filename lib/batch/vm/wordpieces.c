/* The function `wordpiece` of defs. */
#include "batch/vm/vm.h"
#include "batch/vocab/wordpiece.h"
#include "io/read/words.h"

enum { MOST_KEPT = 256 };

static bool take_vocab(pl_vm *vm, pl_value value, const pl_names **entries)
{
    const pl_vocab *vocab = value.kind == PL_VOCAB ? &vm->tracer->model->vocabs.at[value.length] : NULL;
    if (!vocab || !vocab->pretrained)
        return pl_vm_fail(vm, "wordpiece needs a vocabulary that is declared 'pretrained' first");
    *entries = vocab->entries ? vocab->entries : &vocab->given;
    return (*entries)->names.count ||
           pl_vm_fail(vm, "the entries of %s come from a published model; name its folder with --pretrained",
                      vocab->name);
}

/* The first stands for unknown words, and must be an entry. Any other that the vocabulary lacks is ordinary text. */
static bool take_special(pl_vm *vm, pl_value list, int32_t *kept, pl_wordpiece_rules *rules)
{
    if (!pl_is_sequence(list) || !list.length || list.length > MOST_KEPT)
        return pl_vm_fail(vm, "wordpiece needs a list of 1 to %d special pieces third", MOST_KEPT);
    for (const pl_value *item = list.items; item < list.items + list.length; item++) {
        if (item->kind != PL_STRING)
            return pl_vm_fail(vm, "a special piece must be a string, not %s", pl_kind_name(*item));
        int32_t entry = pl_names_find(rules->vocab, pl_value_text(*item));
        if (entry >= 0)
            kept[rules->kept_count++] = entry;
        else if (item == list.items)
            return pl_vm_fail(vm, "the vocabulary has no '%.*s' for unknown words", PL_STR_ARG(pl_value_text(*item)));
    }
    rules->kept = kept;
    rules->unknown = kept[0];
    return true;
}

/* wordpiece(vocabulary, text, special, lower, strip_accents, split_cjk) */
bool pl_vm_wordpiece(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    static const pl_str keys[] = {PL_LITERAL("piece"), PL_LITERAL("start"), PL_LITERAL("end")};
    (void)count;
    int32_t kept[MOST_KEPT];
    pl_wordpiece_rules rules = {0};
    if (args[1].kind != PL_STRING)
        return pl_vm_fail(vm, "wordpiece needs a string to cut, not %s", pl_kind_name(args[1]));
    if (!take_vocab(vm, args[0], &rules.vocab) || !take_special(vm, args[2], kept, &rules) ||
        !pl_vm_truth(vm, args[3], &rules.lower) || !pl_vm_truth(vm, args[4], &rules.strip_accents) ||
        !pl_vm_truth(vm, args[5], &rules.split_cjk))
        return false;
    pl_pieces pieces = {0};
    pl_wordpiece(&rules, pl_value_text(args[1]), &pieces);
    size_t bytes_each = (PL_COUNT(keys) + 2) * sizeof(pl_value);
    bool ok = pl_vm_afford(vm, (double)(pieces.count * bytes_each)) && pl_vm_list(vm, (double)pieces.count, out);
    for (size_t i = 0; ok && i < pieces.count; i++) {
        out->items[i] = pl_record_of(&vm->values, keys, PL_COUNT(keys));
        pl_value *fields = out->items[i].record->fields;
        fields[0] = pl_string(rules.vocab->names.at[pieces.at[i].entry]);
        fields[1] = pl_number(pieces.at[i].start);
        fields[2] = pl_number(pieces.at[i].end);
    }
    pl_release(&pieces);
    return ok;
}
