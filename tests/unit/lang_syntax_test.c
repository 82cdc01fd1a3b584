/* The parser: the trees that it builds, written here as Lisp would, and what it says about mistakes. */
#include "check.h"
#include "model/lang/model.h"

static const char *const kind_names[] = {
    [PL_NODE_NULL] = "null",      [PL_NODE_LIST] = "list",         [PL_NODE_TUPLE] = "tuple",
    [PL_NODE_RECORD] = "record",  [PL_NODE_CHOICE] = "choice",     [PL_NODE_CALL] = "call:",
    [PL_NODE_KEYWORD] = "key:",   [PL_NODE_FIELD] = ".",           [PL_NODE_INDEX] = "index",
    [PL_NODE_SLICE] = "slice",    [PL_NODE_COMPREHEND] = "each",   [PL_NODE_CLAUSE] = "clause",
    [PL_NODE_BLOCK] = "block",    [PL_NODE_EXPRESSION] = "do",     [PL_NODE_ASSIGN] = "=",
    [PL_NODE_IF] = "if",          [PL_NODE_FOR] = "for",           [PL_NODE_WHILE] = "while",
    [PL_NODE_BREAK] = "break",    [PL_NODE_CONTINUE] = "continue", [PL_NODE_RETURN] = "return",
    [PL_NODE_OUTPUT] = "output:", [PL_NODE_METRIC] = "metric:",    [PL_NODE_LOSS] = "LOSS",
    [PL_NODE_BOOL] = "bool:",     [PL_NODE_STRING] = "str:",
};

static void put_tree(pl_bytes *out, const pl_node *node)
{
    pl_printf(out, "%s%s%s", node->count ? "(" : "", kind_names[node->kind] ? kind_names[node->kind] : "",
              node->text.at);
    if (node->kind == PL_NODE_NUMBER || node->kind == PL_NODE_BOOL)
        pl_put_double(out, node->number);
    for (int32_t i = 0; i < node->count; i++) {
        pl_printf(out, " ");
        put_tree(out, node->child[i]);
    }
    pl_printf(out, "%s", node->count ? ")" : "");
}

static pl_model *load(const char *text, pl_error *err)
{
    pl_source source = {0};
    pl_model *model = pl_source_from_text(&source, "m.pleat", text, err) ? pl_model_load(&source, err) : NULL;
    pl_source_free(&source);
    return model;
}

/* The statements start on line 2. */
static pl_model *load_statements(const char *statements, pl_error *err)
{
    pl_bytes text = {0};
    pl_printf(&text, "def main(e) {\n%s\n}\n", statements);
    pl_model *model = load(text.at, err);
    pl_release(&text);
    return model;
}

static const char *const trees[][2] = {
    {"a - b - c * d @ e", "(do (- (- a b) (@ (* c d) e)))"},
    {"-a ** -b ** c", "(do (- (** a (- (** b c)))))"},
    {"+a // 2 % 3", "(do (% (// a 2) 3))"},
    {"a or not b == c and d", "(do (or a (and (not (== b c)) d)))"},
    {"0 <= a < b != c", "(do (and (and (<= 0 a) (< a b)) (!= b c)))"},
    {"a not in b, a in b, a is None, a is not null", "(do (tuple (not in a b) (in a b) (== a null) (!= a null)))"},
    {"a if b else c if d else e", "(do (choice b a (choice d c e)))"},
    {"1_000, .5, 2., 1e-3, 1E+2, True, false", "(do (tuple 1000 0.5 2 0.001 100 bool:1 bool:0))"},
    {"'a\"#', \"\\\"\\\\\\t\\x41\\u00e9\\U0001F600\"", "(do (tuple str:a\"# str:\"\\\tAé😀))"},
    {"(a), (a,), (), [], [a], [[a]]", "(do (tuple a (tuple a) tuple list (list a) (list (list a))))"},
    {"f(a,\n  b, # why\n  key=c,\n)", "(do (call:f a b (key:key c)))"},
    {"x = a + \\\n  b", "(= x (+ a b))"},
    {"a.b[0].in", "(do (.in (index (.b a) 0)))"},
    {"a[:], a[1:], a[:-1, i], a[::-1]", "(do (tuple (index a (slice null null null)) (index a (slice 1 null null)) "
                                        "(index a (slice null (- 1) null) i) (index a (slice null null (- 1)))))"},
    {"r = {a: 1,\n \"b c\": {}}", "(= r (record (key:a 1) (key:b c record)))"},
    {"[x for x, (y, z) in a if p if q for w in x]",
     "(do (each x (clause (tuple x (tuple y z)) a (and p q)) (clause w x null)))"},
    {"{**r, a: 1, (k): 2}", "(do (call:{} r (list (tuple str:a 1)) (list (tuple k 2))))"},
    {"{k: v for k, v in a}", "(do (call:{} (each (tuple k v) (clause (tuple k v) a null))))"},
    {"assert a; assert (a) < b, c; assert(a, b)",
     "(do (call:assert a)) (do (call:assert (< a b) c)) (do (call:assert a b))"},
    {"[[x for x in a]]", "(do (list (each x (clause x a null))))"},
    {"sum(\nx for x in a)", "(do (call:sum (each x (clause x a null))))"},
    {"a, [b, c], = d, e", "(= (tuple a (tuple b c)) (tuple d e))"},
    {"a = b = 0", "(= b 0) (= a b)"},
    {"a -= b - c; a **= 2;; pass", "(= a (- a (- b c))) (= a (** a 2))"},
    {"if a { b } elif c { d }\n\nelse if e\n{ f }\n# why\nelse { g }",
     "(if a (block (do b)) (block (if c (block (do d)) (block (if e (block (do f)) (block (do g)))))))"},
    {"if a {}\nb", "(if a block block) (do b)"},
    {"for i in a, b { while c { break }; continue }", "(for i (tuple a b) (block (while c (block break)) continue))"},
    {"return\nreturn a, {b: c}", "(return null) (return (tuple a (record (key:b c))))"},
    {"loss (a - b) * c; loss -a; loss loss", "(LOSS (* (- a b) c)) (LOSS (- a)) (LOSS loss)"},
    {"loss = 1; loss += 1; loss, metric = output", "(= loss 1) (= loss (+ loss 1)) (= (tuple loss metric) output)"},
    {"output output = output; metric if = a", "(output:output output) (metric:if a)"},
    {"cell, input, const, grad, with, σ = def", "(= (tuple cell input const grad with σ) def)"},
    {"a\r\nb\rc", "(do a) (do b) (do c)"},
};

static void check_trees(void)
{
    for (size_t i = 0; i < PL_COUNT(trees); i++) {
        pl_error err = {0};
        pl_model *model = load_statements(trees[i][0], &err);
        REQUIRE(model, err);
        const pl_node *body = model->defs.at[0].body;
        pl_bytes tree = {0};
        for (int32_t k = 0; k < body->count; k++) {
            pl_printf(&tree, "%s", k ? " " : "");
            put_tree(&tree, body->child[k]);
        }
        CHECK_MESSAGE(tree.at && !strcmp(tree.at, trees[i][1]), "%s gives %s", trees[i][0], tree.at);
        pl_release(&tree);
        pl_model_free(model);
    }
}

static const char *const wrong_statements[][2] = {
    {"x = 1 +", "m.pleat:2:8: expected an expression, but the line ends\n    x = 1 +\n           ^"},
    {"\tx = 'é' y", "m.pleat:2:10: expected the end of the line, not 'y'\n    \tx = 'é' y\n    \t        ^"},
    {"x = f(a\ny = 2", "3:1: expected ',' or ')', not 'y'; the '(' on line 2 is still open"},
    {"if a:", "2:5: expected '{', not ':'"},
    {"if a = b {}", "2:6: expected '==' or '{', not '='"},
    {"if a && b {}", "2:6: unexpected character '&'; the logical operators are"},
    {"x = “a”", "2:5: unexpected character '“'"},
    {"x = \x01", "2:5: unexpected control character 0x01"},
    {"x = \"a", "2:5: this string has no closing \""},
    {"x = '\\q'", "2:6: unknown escape"},
    {"x = '\\u12'", "2:6: expected 4 hexadecimal digits"},
    {"x = '\\x00'", "2:6: a string cannot hold U+0000"},
    {"x = 2H", "2:5: '2H' is not a number"},
    {"x = 1e999", "2:5: this number is too large"},
    {"x = '\xe9'", "m.pleat:2: this is not UTF-8 text"},
    {"a[0] = 1", "2:2: values never change"},
    {"a, f(b) = c", "2:4: expected a name, or a tuple of names, before '='"},
    {"a, b += c", "2:1: expected one name before '+='"},
    {"xs.append(1)", "2:4: lists never change: write xs = xs + [x]"},
    {"s.lower()", "2:3: values have no methods: write lower(x)"},
    {"s.split('_')", "2:3: values have no methods: write split(x, ...)"},
    {"s.title()", "2:3: values have no methods; pleat-model(5)"},
    {"2 (a)", "2:3: only a name can be called"},
    {"a[]", "2:3: expected an index or a slice"},
    {"a[\n]", "3:1: expected an index or a slice"},
    {"f(a=1, 2)", "2:8: an argument without a name cannot follow"},
    {"x = {a: 1, a: 2}", "2:12: 'a' is given twice"},
    {"[a, b for a in c]", "2:7: a comprehension must be alone in its brackets"},
    {"x = a if b", "2:11: expected 'else'"},
    {"for 1 in a {}", "2:5: expected a name, not '1'"},
    {"if a { break }", "2:8: 'break' is outside any loop"},
    {"if a {", "1:13: this '{' is never closed"},
    {"if a {\n}\ndef other(x) {}", "4:1: 'def' belongs outside cells and defs; is a '}' missing above?"},
    {"}", "3:1: this '}' closes nothing"},
    {"output y", "2:9: expected '='"},
};

static const char *const wrong_files[][2] = {
    {"\xef\xbb\xbfH = 3\r\n", "m.pleat:1:1: expected a declaration (input, import, const, vocab, param, cell or def), "
                              "not 'H'\n    H = 3\n    ^"},
    {"const if = 1", "1:7: expected the constant's name, not 'if'"},
    {"const H = (1 +", "1:11: this '(' is never closed"},
    {"param w", "1:8: expected a shape such as [H]"},
    {"param w[1, 1, 1, 1, 1]", "1:8: a shape has at most 4 sizes"},
    {"vocab words open", "1:13: expected 'closed', 'pretrained', 'with', one 'min' or one 'max', not 'open'"},
    {"vocab words with end", "1:18: expected a string in quotes"},
    {"cell f(x) {}", "1:9: expected ':' and the argument's type"},
    {"def f(x: int) {}", "1:8: only a cell's arguments have types"},
    {"def f(x, x) {}", "1:10: there are two arguments named 'x'"},
    {"cell f[n, n](x: [n]) {}", "1:11: there are two free sizes named 'n'"},
    {"def f[n](x) {}", "1:6: only a cell has free sizes"},
    {"import lstm", "1:8: expected a file's name in quotes"},
};

static void check_mistakes(const char *const (*cases)[2], size_t count, pl_model *(*loader)(const char *, pl_error *))
{
    for (size_t i = 0; i < count; i++) {
        pl_error err = {0};
        CHECK_MESSAGE(!loader(cases[i][0], &err), "%s loads", cases[i][0]);
        CHECK_CONTAINS(err.text, cases[i][1]);
    }
}

/* Every way to nest is refused long before the stack runs out, with a message that still has its caret. */
static void check_nesting(void)
{
    static const char *const repeated[] = {
        "(",    "[",    "-",      "not ",          "a + ",         "a ** ",
        "a.",   "f(",   "a[",     "{a: ",          "a if a else ", "(a if ",
        "a = ", "a < ", "if a {", "if a {} else ", "[a for a in ", "[a for a in a if "};
    for (size_t i = 0; i < PL_COUNT(repeated); i++) {
        pl_bytes text = {0};
        for (int k = 0; k < 20000; k++)
            pl_put(&text, pl_str_of(repeated[i]));
        pl_error err = {0};
        CHECK(!load_statements(text.at, &err));
        CHECK_CONTAINS(err.text, "nested more than 256 deep");
        CHECK(strstr(err.text, " ^"));
        pl_release(&text);
    }
}

/* A file cut off anywhere loads or is refused with a place. The sanitizers watch the rest. */
static void check_every_prefix(void)
{
    pl_source source = {0};
    pl_error err = {0};
    REQUIRE(pl_source_read(&source, "shift-reduce", &err), err);
    char *text = source.files.at[0].text;
    for (size_t length = strlen(text); length--;) {
        text[length] = '\0';
        pl_model *model = pl_model_load(&source, &err);
        CHECK_MESSAGE(model || strstr(err.text, "shift-reduce.pleat:"), "%s", err.text);
        pl_model_free(model);
    }
    pl_source_free(&source);
}

static void check_lone_expressions(void)
{
    pl_arena arena = {0};
    pl_error err = {0};
    const pl_node *node = pl_expression_from_text("--where", "len(example.tokens) < 9", &arena, &err);
    REQUIRE(node, err);
    pl_bytes tree = {0};
    put_tree(&tree, node);
    CHECK_CONTAINS(tree.at, "(< (call:len (.tokens example)) 9)");
    CHECK(!pl_expression_from_text("--where", "a = 1", &arena, &err));
    CHECK_CONTAINS(err.text, "--where:1:3: expected the end of the expression, not '='");
    pl_release(&tree);
    pl_arena_free(&arena);
}

int main(void)
{
    check_trees();
    check_mistakes(wrong_statements, PL_COUNT(wrong_statements), load_statements);
    check_mistakes(wrong_files, PL_COUNT(wrong_files), load);
    check_nesting();
    check_lone_expressions();
    check_every_prefix();
    return check_status();
}
