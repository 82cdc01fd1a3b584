/* Turns declarations into a model's tables, and looks up the names in them. */
#include "base/dim.h"
#include "model/lang/constant.h"
#include "model/lang/score.h"
#include "model/lang/suggest.h"
#include "model/lang/syntax.h"

#include <math.h>
#include <strings.h>

#define FAIL(at, ...) pl_fail_at(d->err, &d->model->source, at, __VA_ARGS__)

/* Each step of a chain of constants that refer forward may take a whole expression's depth of the C stack. */
enum { LONGEST_CHAIN = 64 };

typedef enum { UNSETTLED, SETTLING, SETTLED } progress;

typedef struct {
    pl_model *model;
    const pl_syntax *syntax;
    PL_VEC(const pl_declaration *) declarations; /* the one that counts, by the name's number in the model */
    progress *constants;
    int chain;
    pl_error *err;
} declarer;

/* A file's constants, `input` and `main` replace those of the files that it imports. */
static bool replaces(const declarer *d, const pl_declaration *a, const pl_declaration *b)
{
    const uint64_t *imports = d->syntax->imports;
    bool imported = imports[a->at.file] >> b->at.file & 1;
    bool mutual = imports[b->at.file] >> a->at.file & 1;
    bool replaceable =
        a->what == PL_IS_CONSTANT || a->what == PL_UNDECLARED || (a->what == PL_IS_DEF && pl_str_is(a->name, "main"));
    return replaceable && a->what == b->what && a->at.file != b->at.file && imported &&
           (!mutual || a->at.file < b->at.file);
}

static bool choose(declarer *d, const pl_declaration **chosen, const pl_declaration *next)
{
    const pl_declaration *old = *chosen;
    if (!old || replaces(d, next, old))
        *chosen = next;
    else if (old->at.file == next->at.file || !replaces(d, old, next))
        return FAIL(next->at, "'%s' is already declared at %s:%d", next->what ? next->name.at : "input",
                    d->model->source.files.at[old->at.file].name, old->at.line);
    return true;
}

static bool choose_declarations(declarer *d)
{
    const pl_declaration *input = NULL;
    pl_each(next, &d->syntax->declarations) {
        const pl_declaration **chosen = &input;
        if (next->what != PL_UNDECLARED) {
            size_t number = (size_t)pl_names_add(&d->model->names, next->name);
            if (number == d->declarations.count)
                pl_push(&d->declarations, NULL);
            chosen = &d->declarations.at[number];
        }
        if (!choose(d, chosen, next))
            return false;
    }
    d->model->format = input ? input->name.at : NULL;
    return true;
}

/* Gives the new entry's place in its table. */
static size_t add_entry(pl_model *model, const pl_declaration *from)
{
    const char *name = from->name.at;
    pl_function function = {
        .name = name, .at = from->at, .body = from->body, .grad_names = from->grad_names, .grad_body = from->grad_body};
    switch (from->what) {
    case PL_IS_CONSTANT:
        pl_push(&model->constants, (pl_constant){.name = name});
        return model->constants.count - 1;
    case PL_IS_VOCAB:
        pl_push(&model->vocabs,
                (pl_vocab){.name = name, .at = from->at, .closed = from->closed, .pretrained = from->pretrained});
        return model->vocabs.count - 1;
    case PL_IS_PARAM:
        pl_push(&model->params, (pl_param){.name = name, .at = from->at, .sizes = from->sizes, .initial = from->value});
        return model->params.count - 1;
    case PL_IS_CELL:
        pl_push(&model->cells, function);
        return model->cells.count - 1;
    default:
        pl_push(&model->defs, function);
        return model->defs.count - 1;
    }
}

static bool fail_unknown_define(declarer *d, const char *name)
{
    pl_suggestion near = {.typed = pl_str_of(name)};
    pl_bytes known = {0};
    pl_each(constant, &d->model->constants) {
        pl_suggest_offer(&near, pl_str_of(constant->name));
        pl_printf(&known, "%s%s", known.count ? ", " : "", constant->name);
    }
    pl_error_set(d->err, "-D %s: %s has no such constant (it has %s)", name, d->model->source.files.at[0].name,
                 known.count ? known.at : "none");
    pl_suggest_tell(&near, d->err);
    pl_release(&known);
    return false;
}

static bool check_defines(declarer *d)
{
    pl_each(define, &d->model->source.defines)
        if (pl_model_index(d->model, PL_IS_CONSTANT, pl_str_of(define->name)) < 0)
            return fail_unknown_define(d, define->name);
    return true;
}

static bool settle_names_in(declarer *d, const pl_node *node);

/* Reads the text as a value of the kind that the constant was declared with. */
static bool read_define(declarer *d, const pl_define *define, uint32_t kind, pl_value *value)
{
    const char *text = define->text;
    if (kind == PL_STRING) {
        *value = pl_string(pl_str_of(text));
        return true;
    }
    if (kind == PL_NUMBER) {
        *value = pl_number(!strcasecmp(text, "true") ? 1 : !strcasecmp(text, "false") ? 0 : pl_parse_number(text));
        return isfinite(value->number) ||
               pl_fail(d->err, "-D %s=%s: the value must be a number, true or false", define->name, text);
    }
    const pl_node *list = pl_expression_from_text("the value", text, &d->model->storage, d->err);
    bool ok = list && settle_names_in(d, list) && pl_constant_value(d->model, list, &d->model->storage, value, d->err);
    return (ok && pl_has_parts(*value)) ||
           pl_fail(d->err, "-D %s=%s: the value must be a list, such as [1, 2] or [\"a\", \"b\"]", define->name, text);
}

static bool settle_constant(declarer *d, int32_t number);

static bool settle_names_in(declarer *d, const pl_node *node)
{
    for (int32_t i = 0; i < node->count; i++)
        if (!settle_names_in(d, node->child[i]))
            return false;
    int32_t number = node->kind == PL_NODE_NAME ? pl_names_find(&d->model->names, node->text) : -1;
    return number < 0 || settle_constant(d, number);
}

/* Constants are settled when they are first needed: an imported one may depend on one that its importer replaces. */
static bool settle_constant(declarer *d, int32_t number)
{
    const pl_declaration *from = d->declarations.at[number];
    int32_t index = d->model->symbols.at[number].index;
    if (from->what != PL_IS_CONSTANT || d->constants[index] == SETTLED)
        return true;
    if (d->constants[index] == SETTLING)
        return FAIL(from->at, "the constant '%s' depends on itself", from->name.at);
    if (++d->chain > LONGEST_CHAIN)
        return FAIL(from->at, "too many constants in a row depend on later ones; declare '%s' earlier", from->name.at);
    d->constants[index] = SETTLING;
    pl_constant *constant = &d->model->constants.at[index];
    bool ok = settle_names_in(d, from->value) &&
              pl_constant_value(d->model, from->value, &d->model->storage, &constant->content, d->err);
    pl_each(define, &d->model->source.defines)
        if (pl_str_is(from->name, define->name))
            ok = read_define(d, define, ok ? constant->content.kind : PL_NUMBER, &constant->content);
    d->constants[index] = SETTLED;
    d->chain--;
    return ok;
}

static void require(pl_vocab *vocab, pl_str entry)
{
    pl_each(old, &vocab->required)
        if (pl_str_equal(*old, entry))
            return;
    pl_push(&vocab->required, entry);
}

/* Absent or 0 is no limit, so that -D can lift one. */
static bool vocab_limit(declarer *d, const pl_node *node, int64_t *limit)
{
    double value = 0;
    if (node && !pl_constant_number(d->model, node, &value, d->err))
        return false;
    return value == 0 || pl_constant_size(d->model, node, limit, d->err);
}

static bool fill_vocab(declarer *d, const pl_declaration *from, pl_vocab *vocab)
{
    for (int32_t i = 0; i < from->with->count; i++)
        require(vocab, from->with->child[i]->text);
    return vocab_limit(d, from->min_count, &vocab->min_count) && vocab_limit(d, from->max_size, &vocab->max_size);
}

static bool find_vocab(declarer *d, pl_str name, pl_span at, const char *wanted, int32_t *vocab)
{
    pl_symbol symbol = pl_model_find(d->model, name);
    *vocab = symbol.index;
    if (symbol.what == PL_IS_VOCAB)
        return true;
    pl_suggestion near = {.typed = name};
    pl_each(other, &d->model->vocabs)
        pl_suggest_offer(&near, pl_str_of(other->name));
    pl_error_set(d->err, "expected %s, not '%s'", wanted, name.at);
    pl_suggest_tell(&near, d->err);
    pl_source_locate(&d->model->source, at, d->err);
    return false;
}

static bool resolve_type(declarer *d, const pl_node *type, pl_argument *argument)
{
    argument->shape = type->kind == PL_NODE_LIST ? type : type->count ? type->child[0] : NULL;
    if (type->kind == PL_NODE_LIST) {
        argument->kind = PL_ARG_TENSOR;
        return true;
    }
    argument->kind = pl_str_is(type->text, "int")     ? PL_ARG_INT
                     : pl_str_is(type->text, "const") ? PL_ARG_CONST
                                                      : PL_ARG_VOCAB;
    return argument->kind != PL_ARG_VOCAB ||
           find_vocab(d, type->text, type->at,
                      "a type (a shape such as [H], [] for one float, int, const or a vocabulary)", &argument->vocab);
}

static bool holds_name(const pl_node *target, pl_str name)
{
    if (target->kind == PL_NODE_NAME)
        return pl_str_equal(target->text, name);
    for (int32_t i = 0; i < target->count; i++)
        if (holds_name(target->child[i], name))
            return true;
    return false;
}

static bool assigns(const pl_node *node, pl_str name)
{
    bool has_target = node->kind == PL_NODE_ASSIGN || node->kind == PL_NODE_FOR || node->kind == PL_NODE_CLAUSE;
    if (has_target && holds_name(node->child[0], name))
        return true;
    for (int32_t i = 0; i < node->count; i++)
        if (assigns(node->child[i], name))
            return true;
    return false;
}

/* Finds each VOCAB["entry"], unless a local name hides the vocabulary, or it is only for debugging. */
static void require_named_entries(pl_model *model, const pl_declaration *function, const pl_node *node)
{
    if (node->kind == PL_NODE_CALL && (pl_str_is(node->text, "print") || pl_str_is(node->text, "assert")) &&
        pl_model_find(model, node->text).what == PL_UNDECLARED)
        return;
    for (int32_t i = 0; i < node->count; i++)
        require_named_entries(model, function, node->child[i]);
    if (node->kind != PL_NODE_INDEX || node->child[0]->kind != PL_NODE_NAME || node->child[1]->kind != PL_NODE_STRING)
        return;
    pl_str name = node->child[0]->text;
    pl_symbol symbol = pl_model_find(model, name);
    if (symbol.what == PL_IS_VOCAB && !holds_name(function->arguments, name) && !assigns(function->body, name))
        require(&model->vocabs.at[symbol.index], node->child[1]->text);
}

static bool add_free_size(declarer *d, pl_function *cell, const pl_node *name)
{
    bool taken = false;
    pl_each(argument, &cell->arguments) {
        if (pl_str_is(name->text, argument->name))
            return FAIL(name->at, "'%s' names both a free size and an argument", name->text.at);
        for (int32_t axis = 0; argument->shape && axis < argument->shape->count; axis++) {
            const pl_node *size = argument->shape->child[axis];
            bool named = holds_name(size, name->text);
            argument->free |= (uint8_t)(named << axis);
            taken |= named && size->kind == PL_NODE_NAME;
        }
    }
    pl_push(&cell->sizes, (pl_size_name){name->text.at, name->at});
    if (cell->sizes.count > PL_MAX_FREE_SIZES)
        return FAIL(name->at, "a cell has at most %d free sizes", PL_MAX_FREE_SIZES);
    return taken || FAIL(name->at, "a free size is taken from an argument, but none has an axis of the size '%s'",
                         name->text.at);
}

static bool fill_function(declarer *d, const pl_declaration *from, pl_function *function)
{
    for (int32_t i = 0; i < from->arguments->count; i++) {
        const pl_node *name = from->arguments->child[i];
        pl_argument argument = {.name = name->text.at, .at = name->at, .vocab = -1};
        if (name->count && !resolve_type(d, name->child[0], &argument))
            return false;
        pl_push(&function->arguments, argument);
    }
    for (int32_t i = 0; from->sizes && i < from->sizes->count; i++)
        if (!add_free_size(d, function, from->sizes->child[i]))
            return false;
    require_named_entries(d->model, from, from->body);
    if (from->grad_body)
        require_named_entries(d->model, from, from->grad_body);
    return true;
}

static bool fill_entries(declarer *d, pl_declared what)
{
    pl_model *model = d->model;
    bool ok = true;
    for (size_t number = 0; ok && number < d->declarations.count; number++) {
        const pl_declaration *from = d->declarations.at[number];
        int32_t index = model->symbols.at[number].index;
        if (from->what != what)
            continue;
        if (what == PL_IS_CONSTANT)
            ok = settle_constant(d, (int32_t)number);
        else if (what == PL_IS_VOCAB)
            ok = fill_vocab(d, from, &model->vocabs.at[index]);
        else
            ok = fill_function(d, from, what == PL_IS_CELL ? &model->cells.at[index] : &model->defs.at[index]);
    }
    return ok;
}

static bool number_output(declarer *d, const pl_report *report, pl_names *seen)
{
    pl_output output = {report->node->text.at, -1};
    if (report->vocab && !find_vocab(d, report->vocab->text, report->vocab->at, "a vocabulary's name", &output.vocab))
        return false;
    size_t number = (size_t)pl_names_add(seen, report->node->text);
    if (number == d->model->outputs.count)
        pl_push(&d->model->outputs, output);
    report->node->number = (double)number;
    return d->model->outputs.at[number].vocab == output.vocab ||
           FAIL(report->node->at, "every 'output %s' must name the same vocabulary, or none of them any", output.name);
}

static bool number_reports(declarer *d)
{
    pl_names outputs = {0};
    bool ok = true;
    pl_each(report, &d->syntax->reports) {
        const pl_declaration *owner = &d->syntax->declarations.at[report->declaration];
        if (owner != d->declarations.at[pl_names_find(&d->model->names, owner->name)])
            continue; /* it is in a `main` that was replaced */
        if (report->node->kind == PL_NODE_METRIC)
            ok = ok && pl_declare_score(d->model, report->node, d->err);
        else
            ok = ok && number_output(d, report, &outputs);
    }
    pl_names_free(&outputs);
    return ok;
}

bool pl_declare(pl_model *model, const pl_syntax *syntax, pl_error *err)
{
    declarer d = {.model = model, .syntax = syntax, .err = err};
    bool ok = choose_declarations(&d);
    if (ok) {
        pl_each(from, &d.declarations)
            pl_push(&model->symbols, (pl_symbol){(*from)->what, (int32_t)add_entry(model, *from)});
        d.constants = pl_new(progress, model->constants.count);
        ok = check_defines(&d) && fill_entries(&d, PL_IS_CONSTANT) && fill_entries(&d, PL_IS_VOCAB) &&
             fill_entries(&d, PL_IS_CELL) && fill_entries(&d, PL_IS_DEF) && number_reports(&d);
    }
    free(d.constants);
    pl_release(&d.declarations);
    return ok;
}
