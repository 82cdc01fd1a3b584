/* The shapes that cells and recipes get, and the mistakes that are reported. tests/cells.bats checks their values. */
#include "check.h"
#include "model/cell/recipe.h"

#include <stdio.h>

static const char declarations[] = "const H = 4\n"
                                   "vocab words\n"
                                   "vocab tags closed\n"
                                   "param embed[words, H]\n"
                                   "param out[tags, H]\n"
                                   "param w[3, 2 * H]\n"
                                   "param deep[2, H, H]\n"
                                   "cell twice(x: [H]) { return 2 * x }\n"
                                   "cell layer(i: const, x: [H]) { return deep[i] @ x }\n"
                                   "cell head(n: const, x: [n]) { return x[:2] @ w[:2] }\n"
                                   "cell look(word: words) { return embed[word] }\n"
                                   "cell score(x: [5], k: int) { return cross_entropy(x, k) }\n"
                                   "def main(example) { loss 0 }\n";

typedef struct {
    pl_model *model;
    pl_registry *registry;
    pl_error err;
} fixture;

/* The cell f starts on line 14. */
static fixture open_model(const char *body)
{
    fixture f = {0};
    pl_bytes text = {0};
    pl_source source = {0};
    pl_printf(&text, "%scell f(x: [H], m: [3, H], s: [], k: int, word: words) {\n%s\n}\n", declarations, body);
    REQUIRE(pl_source_from_text(&source, "m.pleat", text.at, &f.err), f.err);
    f.model = pl_model_load(&source, &f.err);
    REQUIRE(f.model, f.err);
    f.registry = pl_registry_new(f.model, &f.err);
    pl_source_free(&source);
    pl_release(&text);
    return f;
}

static void close_model(fixture *f)
{
    pl_registry_free(f->registry);
    pl_model_free(f->model);
}

/* "i" is an INDEX, "n" a NUMBER, "t" a TEXT, "z" a ZERO, "s" a float, "m" [3, 4], "d" a list of 4, "I" int[3], and "5"
 * [5]. */
static int32_t type_for(pl_registry *registry, char letter)
{
    const char *fixed = strchr("sintz", letter);
    if (fixed)
        return (int32_t)(strlen("sintz") - strlen(fixed));
    if (letter == 'I')
        return pl_registry_type(registry, PL_TYPE_INDEX, &(pl_shape){1, {3}}, -1);
    if (letter == 'd')
        return pl_registry_type(registry, PL_TYPE_DATA, &(pl_shape){1, {4}}, -1);
    return pl_registry_type(registry, PL_TYPE_FLOAT,
                            letter == 'm' ? &(pl_shape){2, {3, 4}} : &(pl_shape){1, {letter - '0'}}, -1);
}

static int32_t parse(fixture *f, const char *spelling, const char *operands)
{
    int32_t types[8];
    int count = (int)strlen(operands);
    for (int i = 0; i < count; i++)
        types[i] = type_for(f->registry, operands[i]);
    return pl_recipe_parse(f->registry, pl_str_of(spelling), types, count, &f->err);
}

static void put_type(pl_bytes *out, const fixture *f, int32_t number)
{
    const pl_type *type = f->registry->types.at[number];
    if (type->kind == PL_TYPE_INDEX)
        pl_printf(out, "%s", type->vocab < 0 ? "int" : f->model->vocabs.at[type->vocab].name);
    if (type->kind == PL_TYPE_FLOAT || type->shape.rank)
        pl_model_put_shape(out, f->model, &type->shape);
    pl_printf(out, " ");
}

/* Writes "OPERANDS -> RESULTS", with "<N" before an operand that has a limit. */
static void put_signature(pl_bytes *out, const fixture *f, const pl_recipe *recipe, bool operands)
{
    for (int i = 0; operands && i < recipe->operand_count; i++) {
        if (recipe->operands[i].limit)
            pl_printf(out, "<%lld ", (long long)recipe->operands[i].limit);
        put_type(out, f, recipe->operands[i].type);
    }
    pl_printf(out, "%s%s%s", operands ? "-> " : "", recipe->open ? "open " : "", recipe->draws ? "drawn " : "");
    for (int i = 0; i < recipe->result_count; i++)
        put_type(out, f, recipe->results[i]);
    out->at[--out->count] = '\0';
}

/* `expected` is a signature, or "!" and a part of a message. */
static void expect(const fixture *f, int32_t recipe, bool operands, const char *what, const char *expected)
{
    if (recipe < 0) {
        CHECK_MESSAGE(*expected == '!' && strstr(f->err.text, expected + 1), "%s: wanted %s, got: %s", what, expected,
                      f->err.text);
        return;
    }
    pl_bytes signature = {0};
    put_signature(&signature, f, f->registry->recipes.at[recipe], operands);
    CHECK_MESSAGE(!strcmp(signature.at, expected), "%s: wanted %s, got %s", what, expected, signature.at);
    pl_release(&signature);
}

static const char *const bodies[][2] = {
    {"return m @ x, x @ m.T, m @ m.T, x @ x, deep @ x", "[3] [3] [3, 3] [] [2, 4]"},
    {"return m + x, m[:, :1] * x, s - m", "[3, 4] [3, 4] [3, 4]"},
    {"return m[k], m[:, k], m[-1, ::2], m[k, k], x[null]", "[4] [3] [2] [] [1, 4]"},
    {"return split(x, [1, 3])", "[1] [2] [1]"},
    {"return concat(x[:0], s, x), concat([m, m], axis=1), stack([x, x], 1)", "[5] [3, 8] [4, 2]"},
    {"return reshape(m, -1, 2), zeros([2, 3]), one_hot(word, words)", "[6, 2] [2, 3] [words]"},
    {"return [s, 1]", "[2]"},
    {"return [x, x]", "[4] [4]"},
    {"return k + 1, k * k - k // 2, k / 2, k + 0.5, k == 1, int(s)", "int int [] [] [] int"},
    {"return argmax(out @ x), argmax(m, axis=1), word, words[\"the\"]", "tags int[3] words words"},
    {"return sample(out @ x)", "drawn tags"},
    {"return dropout(x, 0)", "[4]"},
    {"return dropout(x, 0.5, \"mask\")", "drawn [4]"},
    {"return 1 if s > 0 else 0", "[]"},
    {"return x[1 if s > 0 else 0]", "[]"},
    {"if s > 0 { return x, k }\nreturn 0, 0", "[4] int"},
    {"if s > 0 { unused = x } else { unused = m }\nreturn s", "[]"},
    {"if H > 4 { return x @ m }\nreturn x", "[4]"},
    {"if training { return k }\nreturn s", "[]"},
    {"return score(concat(x, s), s > 0), layer(x=x, i=1)", "[] [4]"},

    {"return x @ m", "!m.pleat:15:10: cannot multiply [4] by [3, 4]"},
    {"return x + out @ x", "!the shapes [4] and [tags] do not match"},
    {"return twice(m)", "!twice takes [4] as 'x', not [3, 4]"},
    {"return twice(x, x)", "!twice takes 1 argument, not 2"},
    {"return layer(2, x)", "!in layer, called from m.pleat:15:"},
    {"return layer(k, x)", "!layer takes a constant as 'i'"},
    {"return f(x, m, s, k, word)", "!calls itself"},
    {"return main(x)", "!cannot call the def 'main'"},
    {"return look(3)", "!str(n)"},
    {"return look(argmax(out @ x))", "!vocabulary words, not an entry of tags"},
    {"return out[word]", "!vocabulary tags, not an entry of words"},
    {"return x[s]", "!int(x)"},
    {"return x[4]", "!index 4 is out of range for [4]"},
    {"return x[0, 0]", "!too many indices"},
    {"return x[:k]", "!must be a constant"},
    {"return x[2:2][k]", "![0] is empty"},
    {"return split(x, 3)", "!cannot split [4] into 3 equal parts"},
    {"a, b, c = split(x, 2)\nreturn a", "!cannot unpack a tuple of 2 into 3 names"},
    {"return reshape(m, 5, -1)", "!cannot reshape [3, 4]"},
    {"return concat(m, x)", "!cannot join [3, 4] and [4]"},
    {"return stack(m, x)", "!cannot stack [3, 4] with [4]"},
    {"return sum(m, 2)", "!no axis 2"},
    {"return max(x, 0.5)", "!maximum compares"},
    {"return sum(m, axes=1)", "!no argument named 'axes'"},
    {"return tanh(x, x)", "!at most 1 argument"},
    {"return dropout(x, 1.5)", "!from 0 to 1"},
    {"return sigmod(x)", "!unknown function 'sigmod'; did you mean 'sigmoid'?"},
    {"return embd[word]", "!unknown name 'embd'; did you mean 'embed'?"},
    {"return zeros(1e9, 1e9, 1e9)", "!too large"},
    {"y = x", "!ends without a `return`"},
    {"if x > 0 { return x }\nreturn x", "!a condition must be one number"},
    {"if s > 0 { return x }\nreturn m", "!gives [4], and the other [3, 4]"},
    {"if s > 0 { return x }", "!gives [4], and the other nothing"},
    {"if s > 0 { y = x }\nreturn y", "!m.pleat:16:8: 'y' cannot be used here"},
    {"if training { return x }\nreturn m", "![4] in training, but [3, 4] otherwise"},
    {"while s > 0 { s = s - 1 }\nreturn s", "!must be a constant"},
    {"while true { s = s }\nreturn s", "!too much code"},
    {"for i in range(1000) { if s > i { return s } }\nreturn s", "!nest more than"},
    {"return [i for i in range(tags)]", "!cannot unroll"},
    {"return embed[word] } grad(d) { return x, m, s", "!must take the weight embed as an argument"},
    {"return x, k } grad(d, e) { return x, m, s", "!for each float result of f: 1, not 2"},
    {"return x } grad(d) { return d", "!for each float argument of f: 3, not 1"},
    {"return x } grad(d) { return d, d, s", "!the gradient of 'm' must be [3, 4], not [4]"},
    {"return x\n}\ncell g(i: const, x: [H]) { return deep[i] @ x + bais", "!unknown name 'bais'"},
    {"return x\n}\ncell g(i: const, x: [H]) { return tahn(x) if i == 7 else x", "!unknown function 'tahn'"},
    {"if H > 4 { return from_a_plugin(x) }\nreturn x * pi - inf", "[4]"},
    {"return x\n}\ncell g(n: const, x: [n]) { return w @ zeros(3)", "!cannot multiply [3, 8] by [3]"},
};

static void test_cells(void)
{
    for (size_t i = 0; i < PL_COUNT(bodies); i++) {
        fixture f = open_model(bodies[i][0]);
        expect(&f, f.registry ? parse(&f, "(cell f _ _ _ _ _)", "4msnt") : -1, false, bodies[i][0], bodies[i][1]);
        close_model(&f);
    }
}

static const char *const free_bodies[][2] = {
    {"return x @ y.T, concat(x, y)[1:], x[i], reshape(x, -1, 2, 2), n", "[n, m] [n + m - 1, 4] [m, 4] [n, 2, 2] int"},
    {"return embed[forms], argmax(x @ out.T, -1), concat(words[\"<s>\"], forms)", "[n, 4] tags[n] words[n + 1]"},
    {"return zeros(2 * n + 1 - m), arange(m, m + n), x[n - 1]", "[2 * n - m + 1] int[n] [4]"},

    {"return x + y", "!m.pleat:17:10: the shapes [n, 4] and [m, 4] do not match"},
    {"return x @ w", "!cannot multiply [n, 4] by [3, 8]"},
    {"return twice(x[:, 0])", "!twice takes [4] as 'x', not [n]"},
    {"return g(x, y, i[1:], forms)", "!calls itself"},
    {"return sum([row for row in x])", "!cannot loop over the free size n: work on the whole tensor, or loop in a def"},
    {"for k in range(m + 1) { x = x * k }\nreturn x", "!cannot loop over the free size m + 1"},
    {"return reshape(x, -1)", "!each free size must stay an axis of its own"},
    {"return x[:n // 2]", "!a sum of free sizes and constants"},
    {"return x[x[:, 0] > 2]", "!A mask cannot select rows"},
    {"return x[::2]", "!the step 1 or -1"},
    {"return x[n]", "!index n is out of range for [n, 4]"},
    {"return split(x, 2)", "!cannot split the free axis of [n, 4]"},
    {"return segment_sum(x, i, n)", "!expected a group for each row of [n, 4], not [m]"},
    {"return cross_entropy(x, i)", "!the scores [n, 4] need the labels [n]"},
    {"return out[forms]", "!vocabulary tags, not"},
    {"return x if n > 1 else y", "!gives [n, 4], and the other [m, 4]"},
    {"assert H > 4, \"too narrow\"\nreturn x", "!this assert failed: too narrow"},
};

static void test_free_sizes(void)
{
    for (size_t i = 0; i < PL_COUNT(free_bodies); i++) {
        pl_bytes text = {0};
        pl_printf(&text, "return x }\ncell g[n, m](x: [n, H], y: [m, H], i: int[m], forms: words[n]) {\n%s",
                  free_bodies[i][0]);
        fixture f = open_model(text.at);
        expect(&f, f.registry ? parse(&f, "(cell g _1 _1 _1 _1)", "mmII") : -1, false, free_bodies[i][0],
               free_bodies[i][1]);
        close_model(&f);
        pl_release(&text);
    }
}

#define OP(name, parts) "(builtin " name " 0:13:1 " parts ")"

static const char *const recipes[][3] = {
    {"(cell twice _)", "d", "[4] -> [4]"},
    {"(cell twice _)", "z", "[4] -> [4]"},
    {"(cell twice " OP("tanh", "_") ")", "z", "[] -> [4]"},
    {"(cell twice " OP("[]", "(param embed) _") ")", "t", "words -> [4]"},
    {"(cell twice _)", "n", "!twice takes [4] as 'x', not a number"},
    {"(cell look _)", "t", "words -> [4]"},
    {"(cell look _)", "i", "words -> [4]"},
    {"(cell look _)", "n", "!str(n)"},
    {"(cell score _ _)", "5n", "[5] <5 int -> []"},
    {"(cell score _ _)", "5s", "[5] <5 int -> []"},
    {"(cell score _ _)", "5t", "!score takes an int as 'k', not a string"},
    {"(cell head 5 _)", "5", "[5] -> [8]"},
    {"(cell head 5 _)", "4", "!head takes [5] as 'x', not [4]"},
    {"(cell layer 7 _)", "4", "!index 7 is out of range for [2, 4, 4]"},
    {OP("[]", "_ _"), "mn", "[3, 4] <3 int -> [4]"},
    {OP("*", "_ _"), "in", "int [] -> []"},
    {OP("+", "_ 1"), "i", "int -> int"},
    {OP("cross_entropy", OP("@", "(param out) _") " _"), "4t", "[4] tags -> []"},
    {OP("==", OP("argmax", OP("@", "(param out) _")) " _"), "4t", "[4] tags -> []"},
    {OP("cross_entropy", "_ _"), "4t", "!not a vocabulary"},
    {OP("+", "_ _"), "4t", "!no vocabulary"},
    {OP("*", OP("@", "(param out) _") " _"), "4d", "[4] [4] -> [tags]"},
    {OP("+", "_ _"), "zs", "[] [] -> open []"},
    {OP("+", "_ _"), "z4", "[] [4] -> [4]"},
    {OP("@", "(param w) _"), "z", "[] -> [3]"},
    {OP("concat", "_ _"), "5z", "[5] [] -> open [6]"},
    {OP("@", "(param w) " OP("tanh", OP("concat", "_ _"))), "5z", "[5] [] -> [3]"},
    {OP("@", "(param w) " OP("concat", "_ _")), "zz", "[] [] -> [3]"},
    {OP("@", "(param w) " OP("concat", "_ _")), "9z", "!cannot multiply [3, 8] by [10]"},
    {OP("sum", "_ (keyword 'axis -1)"), "m", "[3, 4] -> [3]"},
    {OP("layer_norm", "_ _"), "z4", "[] [4] -> [4]"},
    {OP("layer_norm", "_ _"), "z0", "[] [0] -> [0]"},
    {OP("[]", "_ (slice (null) (null) -2)"), "5", "[5] -> [3]"},
    {OP("not%20in", "_ (list 1 2.5)"), "s", "[] -> []"},
    {OP("zeros", "(vocab tags)"), "", "-> [tags]"},
    {OP("dropout", "_ 0.5 'a%20%28mask%29"), "4", "[4] -> drawn [4]"},
    {OP("+", "_1 _1"), "45", "[n] [n] -> [n]"},
    {OP("@", "(param w) _1"), "4", "[8] -> [3]"},
    {OP("*", OP("concat", "_1 _1") " _1"), "444", "[n] [m] [n + m] -> [n + m]"},
    {OP("-", "_1 " OP("[]", "_1 (slice 1 (null) (null))")), "44", "[n - 1] [n] -> [n - 1]"},
    {OP("zeros", OP("len", "_1") " 2"), "m", "[n, 4] -> [n, 2]"},
    {OP("+", "_1 " OP("concat", "_1 _1")), "z44", "!damaged"},
    {"(cell head _ _1)", "n5", "[] [n] -> [8]"},
    {"(segment stack 0:13:1 _1)", "I", "int[m] -> int[n, m]"},
    {"(segment unstack 0:13:1 _3)", "m", "[n, m] -> [m]"},
    {"(segment unstack 0:13:1 _)", "m", "!first axis is free"},
    {"(segment mean 0:13:1 _)", "d", "[4] -> [4]"},
    {"(segment top 0:13:1 _ 2.5)", "4", "!whole number"},
    {OP("tanh", "(segment sum 0:13:1 _)"), "4", "!cannot be part"},
    {"(cell thrice _)", "4", "!'thrice'"},
    {"(cell twice _", "4", "!damaged"},
    {"(cell twice _)", "", "!damaged"},
    {"(cell twice _)", "44", "!damaged"},
    {"(builtin tanh 7:1:1 _)", "4", "!damaged"},
    {"(list _)", "4", "!damaged"},
    {OP("[]", "_ (slice 1)"), "4", "!a slice has"},
    {"", "", "!damaged"},
};

static void test_recipes(fixture *f)
{
    for (size_t i = 0; i < PL_COUNT(recipes); i++) {
        int32_t recipe = parse(f, recipes[i][0], recipes[i][1]);
        expect(f, recipe, true, recipes[i][0], recipes[i][2]);
        if (recipe >= 0)
            CHECK_MESSAGE(pl_str_is(pl_recipe_spelling(f->registry, recipe), recipes[i][0]), "%s is spelt %s",
                          recipes[i][0], pl_recipe_spelling(f->registry, recipe).at);
    }
}

static void test_identity(fixture *f)
{
    int32_t twice = parse(f, "(cell twice _)", "4");
    CHECK(twice == parse(f, "(cell twice _)", "d") && twice == parse(f, "(cell twice _)", "z"));
    int32_t layer = parse(f, "(cell layer 1 _)", "4");
    CHECK(layer != parse(f, "(cell layer 0 _)", "4"));
    CHECK(!strcmp(f->registry->recipes.at[layer]->name, "layer(i=1)"));
    int32_t here = parse(f, "(builtin tanh 0:13:1 _)", "4");
    CHECK(here != parse(f, "(builtin tanh 0:13:9 _)", "4"));
    CHECK(!strcmp(f->registry->recipes.at[here]->name, "tanh at m.pleat:13"));
}

static void test_extremes(fixture *f)
{
    enum { MANY = 100000 };
    pl_ints parts = {0};
    for (int i = 0; i < MANY; i++)
        pl_push(&parts, pl_recipe_operand(f->registry, type_for(f->registry, '4')));
    int32_t list = pl_recipe_make(f->registry, PL_FORM_LIST, 0, parts.at, MANY, (pl_span){0}, &f->err);
    int32_t stack = pl_builtin_find(f->registry, pl_str_of("stack"));
    int32_t stacked = pl_recipe_make(f->registry, PL_FORM_BUILTIN, stack, &list, 1, (pl_span){0}, &f->err);
    expect(f, stacked, false, "a long stack", "[100000, 4]");
    pl_release(&parts);

    pl_bytes nested = {0};
    for (int i = 0; i < MANY; i++)
        pl_printf(&nested, "(list ");
    expect(f, parse(f, nested.at, ""), false, "deep nesting", "!damaged");
    pl_release(&nested);
}

/* A string finds its vocabulary by the axis that it meets, even where two vocabularies have one size. */
static void test_bound(void)
{
    fixture f = open_model("return words[\"the\"]");
    pl_names vocabs[2] = {0};
    const char *const entries[2][2] = {{"<unk>", "the"}, {"noun", "verb"}};
    for (int i = 0; i < 4; i++)
        pl_names_add(&vocabs[i / 2], pl_str_of(entries[i / 2][i % 2]));
    pl_registry_free(f.registry);
    REQUIRE(pl_model_bind(f.model, vocabs, &f.err), f.err);
    f.registry = pl_registry_new(f.model, &f.err);
    REQUIRE(f.registry, f.err);
    int32_t logits = parse(&f, OP("@", "(param out) _"), "4");
    int32_t types[] = {f.registry->recipes.at[logits]->results[0], PL_TEXT_TYPE};
    int32_t loss = pl_recipe_parse(f.registry, pl_str_of(OP("cross_entropy", "_ _")), types, 2, &f.err);
    expect(&f, loss, true, "a bound loss", "[2] <2 tags -> []");
    expect(&f, parse(&f, OP("[]", "(param out) 'adverb"), ""), true, "a missing tag", "!has no \"adverb\"");
    close_model(&f);
    pl_names_free(&vocabs[0]);
    pl_names_free(&vocabs[1]);
}

int main(void)
{
    test_cells();
    test_free_sizes();
    test_bound();
    fixture f = open_model("return x");
    REQUIRE(f.registry, f.err);
    test_recipes(&f);
    test_identity(&f);
    test_extremes(&f);
    close_model(&f);
    return check_status();
}
