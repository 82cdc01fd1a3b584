/* `print` in a cell.
 *
 * A cell's own recipe leaves its prints out, so they change no result. Beside it a def calls a PRINTS recipe, which
 * compiles the same cell, and whose results are what that prints. */
#include "base/json.h"
#include "model/cell/compiler.h"

/* Makes a result of the tensor, with `otherwise` for the calls that do not reach the current block. */
static void add_result(pl_compiler *c, pl_term tensor, double otherwise, char mark)
{
    pl_program *program = c->program;
    int32_t inner = program->block;
    struct pl_term *result = pl_term_tensor(c, tensor->ref, &tensor->axes);
    while (program->block) {
        pl_block block = program->blocks.at[program->block];
        program->block = block.parent;
        pl_ref sides[] = {pl_term_filled(c, otherwise, &tensor->axes)->ref, result->ref};
        if (pl_size(tensor))
            result->ref = pl_ir_merge(program, block.condition, sides[block.when], sides[!block.when]);
    }
    program->block = inner;
    pl_push(&c->printed, result);
    pl_put(&c->printed_text, (pl_str){&mark, 1});
}

static void add_term(pl_compiler *c, pl_term term)
{
    pl_bytes *out = &c->printed_text;
    if (pl_is_sequence(term)) {
        pl_descend(c);
        pl_spend(c, term->count);
        pl_printf(out, term->kind == PL_TERM_LIST ? "[" : "(");
        for (int i = 0; i < term->count; i++) {
            pl_printf(out, "%s", i ? ", " : "");
            add_term(c, term->item[i]);
        }
        pl_printf(out, term->kind == PL_TERM_LIST ? "]" : ")");
        c->depth--;
    } else if (term->kind == PL_TERM_TEXT) {
        pl_put_printable(out, term->text);
    } else if (term->kind == PL_TERM_NULL) {
        pl_printf(out, "null");
    } else if (pl_is_number(term)) {
        pl_printf(out, "%.15g", term->number);
    } else {
        add_result(c, pl_as_tensor(c, term), 0, PL_PRINTS_TENSOR);
    }
}

pl_term pl_print(pl_compiler *c, const pl_node *call)
{
    int64_t draws = c->draws;
    c->prints++;
    if (c->wants_prints) {
        pl_term *terms = pl_take(&c->arena, pl_term, call->count);
        for (int i = 0; i < call->count; i++)
            terms[i] = pl_evaluate(c, call->child[i]);
        add_result(c, pl_as_tensor(c, pl_term_number(c, 0)), 1, PL_PRINTS_LINE);
        for (int i = 0; i < call->count; i++) {
            pl_printf(&c->printed_text, "%s", i ? " " : "");
            add_term(c, terms[i]);
        }
        pl_put(&c->printed_text, (pl_str){&(char){PL_PRINTS_END}, 1});
    }
    c->draws = draws;
    return pl_term_new(c, PL_TERM_NULL);
}
