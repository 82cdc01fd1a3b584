/* Trees in labelled brackets, as NLTK, evalb and the format `trees` read them. */
#include "io/write/write.h"

#include "base/json.h"
#include "io/read/reader.h"
#include "io/read/words.h"

#include <utf8proc.h>

/* A tree is a record {label, word, children}, a list of trees, or a word. */
typedef struct {
    const pl_value *label, *word; /* or NULL */
    const pl_value *children;
    size_t count;
} node;

static const pl_value *present(const pl_value *record, const char *key)
{
    const pl_value *field = pl_field(*record, pl_str_of(key));
    return field && field->kind != PL_NULL ? field : NULL;
}

static node node_of(const pl_value *tree)
{
    if (tree->kind != PL_RECORD)
        return pl_has_parts(*tree) ? (node){.children = tree->items, .count = tree->length} : (node){.word = tree};
    const pl_value *children = pl_json_member(tree, "children", PL_LIST);
    return (node){present(tree, "label"), present(tree, "word"), children ? children->items : NULL,
                  children ? children->length : 0};
}

/* The bytes of the white space that starts here, or 0. NLTK splits at Unicode's spaces too. */
static ptrdiff_t space_at(const char *at, const char *end)
{
    if (!(*at & 0x80))
        return pl_is_space(*at);
    int32_t code;
    ptrdiff_t length = utf8proc_iterate((const uint8_t *)at, end - at, &code);
    bool is_space = length > 0 && utf8proc_category(code) >= UTF8PROC_CATEGORY_ZS &&
                    utf8proc_category(code) <= UTF8PROC_CATEGORY_ZP;
    return is_space ? length : 0;
}

/* Brackets are spelled as in the Penn Treebank. A space would end the word, so it becomes an underscore. */
static void put_token(pl_bytes *out, pl_value value, pl_bytes *scratch)
{
    scratch->count = 0;
    pl_put_cell(scratch, value);
    pl_put(out, pl_str_of(scratch->count ? "" : "_"));
    for (const char *c = scratch->at, *end = c ? c + scratch->count : c; c < end; c++) {
        c += *c == '\\' && c + 1 < end && (c[1] == '(' || c[1] == ')');
        ptrdiff_t space = space_at(c, end);
        if (*c == '(' || *c == ')')
            pl_put(out, pl_str_of(*c == '(' ? "-LRB-" : "-RRB-"));
        else
            pl_push(out, (char)(space ? '_' : *c));
        c += PL_MAX(space - 1, 0);
    }
}

typedef struct {
    node at;
    size_t next; /* child */
} level;

/* Every node, each after its children. */
typedef PL_VEC(const pl_value *) node_list;

static void list_nodes(const pl_value *tree, node_list *nodes)
{
    node_list pending = {0};
    for (pl_push(&pending, tree); pending.count;) {
        pl_push(nodes, pending.at[--pending.count]);
        node at = node_of(pl_last(nodes));
        for (size_t i = 0; i < at.count; i++)
            pl_push(&pending, &at.children[i]);
    }
    pl_release(&pending);
    for (size_t i = 0, k = nodes->count - 1; i < k; i++, k--) {
        const pl_value *first = nodes->at[i];
        nodes->at[i] = nodes->at[k];
        nodes->at[k] = first;
    }
}

static void put_tree(pl_bytes *out, const pl_value *tree)
{
    PL_VEC(level) path = {0};
    pl_bytes scratch = {0};
    for (;;) {
        node at = node_of(tree);
        bool wraps_root = !path.count && at.count == 1 && node_of(at.children).label; /* as in "( (S ...))" */
        pl_put(out, pl_str_of(path.count ? " (" : "("));
        if (at.label || !wraps_root)
            put_token(out, at.label ? *at.label : pl_string(pl_str_of("X")), &scratch);
        if (at.word) {
            pl_push(out, ' ');
            put_token(out, *at.word, &scratch);
        }
        pl_push(&path, (level){at, 0});
        for (; path.count && pl_last(&path).next == pl_last(&path).at.count; path.count--)
            pl_put(out, pl_str_of(pl_last(out) == '\\' ? " )" : ")"));
        if (!path.count)
            break;
        tree = &pl_last(&path).at.children[pl_last(&path).next++];
    }
    pl_put(out, pl_str_of("\n"));
    pl_release(&path);
    pl_release(&scratch);
}

/* "(S (A a))" has labels, and "( ( a b ) c )" and "((a b) c)" have none. */
static bool parse_tree(pl_str text, pl_arena *arena, pl_value *tree, pl_error *err)
{
    bool word_follows_bracket = false;
    for (size_t i = 1; i < text.length; i++)
        word_follows_bracket |= text.at[i - 1] == '(' && text.at[i] != '(' && !pl_is_space(text.at[i]);
    return (word_follows_bracket && pl_parse_text(text, pl_str_of("trees"), arena, tree, err)) ||
           pl_parse_text(text, pl_str_of("brackets"), arena, tree, err);
}

static bool is_bracketed(pl_value value)
{
    return value.kind == PL_STRING && value.length > 2 && value.text[0] == '(';
}

static bool relabel(const pl_value *tree, const pl_prediction *prediction, pl_arena *arena, pl_error *err)
{
    pl_value labels = pl_flatten(prediction->values, arena);
    node_list nodes = {0};
    list_nodes(tree, &nodes);
    size_t leaves = 0, all = nodes.count, next = 0;
    pl_each(each, &nodes)
        leaves += !node_of(*each).count;
    bool fits = labels.length == all || labels.length == 1 || labels.length == leaves;
    for (size_t i = 0; fits && i < all; i++) {
        bool chosen = labels.length == all || (labels.length == 1 ? i + 1 == all : !node_of(nodes.at[i]).count);
        pl_value *label =
            nodes.at[i]->kind == PL_RECORD ? (pl_value *)pl_field(*nodes.at[i], pl_str_of("label")) : NULL;
        if (chosen && label)
            *label = labels.items[next];
        next += chosen;
    }
    pl_release(&nodes);
    return fits || pl_fail(err, "%.*s has %u values, but the tree has 1 root, %zu leaves and %zu nodes",
                           PL_STR_ARG(prediction->name), labels.length, leaves, all);
}

bool pl_write_trees(pl_bytes *out, const pl_value *source, const pl_prediction *prediction, pl_arena *arena,
                    pl_error *err)
{
    pl_value trees = prediction->values;
    bool are_labels = pl_json_member(source, "children", PL_LIST) && !pl_str_is(prediction->name, "tree");
    for (pl_visit visit = {.value = trees}; pl_visit_next(&visit);)
        are_labels &= visit.value.kind != PL_RECORD && !is_bracketed(visit.value) &&
                      !(pl_has_parts(visit.value) && visit.path.count > 1 && !visit.leaving);
    if (are_labels) {
        if (!relabel(source, prediction, arena, err))
            return false;
        trees = (pl_value){.kind = PL_LIST, .length = 1, .items = (pl_value *)source};
    }
    for (size_t i = 0; i < trees.length; i++) {
        pl_value tree = trees.items[i];
        if (tree.kind == PL_NUMBER)
            return pl_fail(err, "%.*s is a number, not a tree; to label the input's, give parse-to-trace --keep source",
                           PL_STR_ARG(prediction->name));
        if (is_bracketed(tree) && !parse_tree(pl_value_text(tree), arena, &tree, err))
            return pl_fail_in(err, "%.*s is not a tree", PL_STR_ARG(prediction->name));
        put_tree(out, &tree);
    }
    return true;
}
