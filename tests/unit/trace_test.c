/* The tracer: what defs mean, which calls they make, and how they pause. Plain results are what Python gives. */
#include "batch/vm/tracer.h"
#include "check.h"
#include "io/read/reader.h"

#include <stdio.h>

static const char prelude[] = "const K = 3\n"
                              "vocab words\n"
                              "param embed[words, 2]\n"
                              "param w[2, 2]\n"
                              "param layers[3, 2, 2]\n"
                              "param h0[2]\n"
                              "cell word(x: words) { return embed[x] }\n"
                              "cell step(h: [2]) { return tanh(w @ h) }\n"
                              "cell pair(h: [2]) { return h, -h }\n"
                              "cell scale(k: const, h: [2]) { return k * h }\n"
                              "cell project(m: [2, 2], h: [2]) { return m @ h }\n"
                              "cell pick(h: [2], k: int) { return h[k] }\n"
                              "def minus(a, b) { return a - b }\n"
                              "def swap(a, b) { return b, a }\n"
                              "def nothing() { }\n"
                              "def depth(n) { return 0 if n == 0 else 1 + depth(n - 1) }\n"
                              "def main(example) {\n";
static const char usual_example[] = "{\"x\": [1, 2], \"rows\": [[3, 4], [5, 6]], \"n\": 7, \"s\": \"a b\"}";

typedef struct {
    pl_model *model;
    pl_names words;
    pl_registry *registry;
    pl_tracer *tracer;
    pl_vm *vm;
    pl_graph graph;
    pl_arena arena;
    pl_value example;
    pl_bytes text;
    pl_error err;
} fixture;

static pl_vm_status advance(fixture *f)
{
    return pl_vm_advance(f->vm, &f->err);
}

/* Runs `body` as main, up to its first stop. Only PL_VM_RUN has vocabularies. */
static pl_vm_status start(fixture *f, const char *body, pl_vm_options options)
{
    *f = (fixture){0};
    pl_source source = {0};
    pl_printf(&f->text, "%s%s\n}\n", prelude, body);
    REQUIRE(pl_source_from_text(&source, "m.pleat", f->text.at, &f->err), f->err);
    REQUIRE(f->model = pl_model_load(&source, &f->err), f->err);
    pl_source_free(&source);
    const char *words[] = {"<unk>", "a", "b"};
    for (size_t i = 0; i < PL_COUNT(words); i++)
        pl_names_add(&f->words, pl_str_of(words[i]));
    REQUIRE(options.mode != PL_VM_RUN || pl_model_bind(f->model, &f->words, &f->err), f->err);
    REQUIRE(f->registry = pl_registry_new(f->model, &f->err), f->err);
    if (!(f->tracer = pl_tracer_new(f->registry, &f->err)))
        return PL_VM_FAILED;
    f->vm = pl_vm_new(f->tracer);
    f->graph.registry = f->registry;
    REQUIRE(pl_parse_text(pl_str_of(usual_example), pl_str_of("jsonl"), &f->arena, &f->example, &f->err), f->err);
    pl_vm_start(f->vm, &f->graph, pl_graph_example_add(&f->graph, 0, pl_str_of("data"), 5), f->example, options);
    return advance(f);
}

static void finish(fixture *f)
{
    pl_vm_free(f->vm);
    pl_tracer_free(f->tracer);
    pl_graph_free(&f->graph);
    pl_registry_free(f->registry);
    pl_model_free(f->model);
    pl_names_free(&f->words);
    pl_arena_free(&f->arena);
    pl_release(&f->text);
}

static const pl_vm_options ahead = {.mode = PL_VM_AHEAD};
static const pl_vm_options running = {.mode = PL_VM_RUN, .training = true, .epoch = 4};

static const char *last_text(const fixture *f)
{
    if (!f->graph.emits.count || pl_last(&f->graph.emits).kind != PL_EMIT_TEXT)
        return "(no text)";
    return f->graph.texts.names.at[pl_last(&f->graph.emits).value].at;
}

/* `body` leaves its result in r. */
static void gives_in(pl_vm_options options, const char *body, const char *expected)
{
    fixture f;
    char whole[1024];
    snprintf(whole, sizeof whole, "%s\noutput r = str(r)", body);
    bool done = start(&f, whole, options) == PL_VM_DONE;
    CHECK_MESSAGE(done && !strcmp(last_text(&f), expected), "%s\ngives %s, not %s", body,
                  done ? last_text(&f) : f.err.text, expected);
    finish(&f);
}

static void gives(const char *body, const char *expected)
{
    gives_in(ahead, body, expected);
}

static void fails(const char *body, const char *message)
{
    fixture f;
    CHECK_MESSAGE(start(&f, body, running) == PL_VM_FAILED, "%s\ndoes not fail", body);
    CHECK_CONTAINS(f.err.text, message);
    CHECK_CONTAINS(f.err.text, "m.pleat:");
    finish(&f);
}

static void test_numbers(void)
{
    gives("r = [7 / 2, 7 // 2, -7 // 2, 7 % 3, -7 % 3, 7 % -3, 2 ** 10, -K * 2]", "[3.5,3,-4,1,2,-2,1024,-6]");
    gives("n = example.n; r = [n / 2, -n // 2, -n % 3, n ** 2, n - 1, true + true]", "[3.5,-4,2,49,6,2]");
    gives("r = [int(2.7), int(-2.7), int(\" -12 \"), float(\"1e-1\"), int(true)]", "[2,-2,-12,0.1,1]");
    gives("r = [abs(-2), sqrt(16), floor(2.5), pow(2, 3), clip(9, 0, 5), minimum(1, 2), exp(0)]", "[2,4,2,8,5,1,1]");
    gives("r = [sum([1, 2]), mean([1, 2]), max([1, 5, 2]), min(4, 3), sum([1], 5), int(sum([]))]", "[3,1.5,5,3,6,0]");
    gives("r = [0 or 5, 2 or 5, 0 and 5, 2 and \"x\", not [], not \"a\", null or []]", "[5,2,0,\"x\",true,false,[]]");
    gives("n = 1 + sum([]); r = [n, range(n + max([])), n > 0, sum([n, mean([])]), [7] * n]", "[1,[0],true,1,[7]]");
    gives("r = [round(2.5), round(-1.6), words[\"a\"] == words[\"b\"], words[\"a\"] in [words[\"a\"]]]",
          "[2,-2,false,true]");
    gives("x = 1; y = 2; x = y and x; r = x", "1");
}

static void test_comparisons(void)
{
    gives("r = [1 == true, \"1\" == 1, null == null, 0 != null, [1] == [1], [1] == (1,)]",
          "[true,false,true,true,true,false]");
    gives("r = [\"a\" < \"ab\", \"b\" <= \"ab\", (1, \"b\") > (1, \"a\"), [1, 2] < [1]]", "[true,false,true,false]");
    gives("r = [{a: 1, b: [2]} == {b: [2], a: 1}, {a: 1} == {b: 1}]", "[true,false]");
    gives("r = [2 in [1, 2], \"b\" in \"abc\", \"n\" in example, \"z\" not in example, (1, 2) in [(1, 3)]]",
          "[true,true,true,true,false]");
    gives("r = sorted([3, 1, 2, 5, 4]) + sorted([\"b\", \"a\"]) + sorted([1, 3, 2], reverse=true)",
          "[1,2,3,4,5,\"a\",\"b\",3,2,1]");
    gives("r = sorted([(2, \"a\"), (1, \"b\"), (1, \"a\")]) + [max([(1, 9), (2, 0)])]",
          "[[1,\"a\"],[1,\"b\"],[2,\"a\"],[2,0]]");
    gives("r = sorted([1, true, 0, false])", "[0,false,1,true]");
    gives("a = []; b = []; for i in range(200000) { a = [a]; b = [b] }; r = a == b", "true");
}

static void test_lists(void)
{
    gives("xs = range(6); r = [xs[-1], xs[1:3], xs[:-4], xs[4:99], xs[3:1], xs[::-2], xs[4:0:-3], xs[-99::4]]",
          "[5,[1,2],[0,1],[4,5],[],[5,3,1],[4,1],[0,4]]");
    gives("r = [range(2, 9, 3), range(3, 0, -1), range(0), range(5, 2)]", "[[2,5,8],[3,2,1],[],[]]");
    gives("r = [zip([1, 2, 3], \"ab\"), enumerate([7], start=1), reversed([1, 2]), [0] * 2, 2 * [1], [1] * -1]",
          "[[[1,\"a\"],[2,\"b\"]],[[1,7]],[2,1],[0,0],[1,1],[]]");
    gives("r = [example.rows[1, 0], example[\"n\"], len(example), [k for k in {a: 1}], sum([[1], [2]], [])]",
          "[5,7,4,[\"a\"],[1,2]]");
    gives("r = [any([0, 1]), any([]), all([1, 0]), all([])]", "[true,false,false,true]");
    /* Lists that share room must not see each other's items. */
    gives("a = [1] + [2]; b = a + [3]; c = a + [4]; d = b[:-2] + [5]; r = [a, b, c, d]",
          "[[1,2],[1,2,3],[1,2,4],[1,5]]");
    gives("a = [0] + range(1, 4); b = [8] + a; c = [9] + a; r = [a, b, c, b + b[:1]]",
          "[[0,1,2,3],[8,0,1,2,3],[9,0,1,2,3],[8,0,1,2,3,8]]");
    /* Copying at each step would pass the limit on memory. */
    gives("a = []; b = []; s = \"\"; for i in range(200000) { a = a + [i]; b = [i] + b; s = s + \"x\" }\n"
          "r = [len(a), a[-1], b[0], b[-1], len(s)]",
          "[200000,199999,199999,0,200000]");
}

static void test_stacks(void)
{
    gives("s = []; for i in range(200000) { s = s + [1] }; while len(s) > 1 { s = s[:-2] + [s[-2] + s[-1]] }; r = s",
          "[200000]");
    gives("s = [1] * 200000; while s[0] == 1 { a, b = s[-2:]; s = s[:-2]; s = s + [a + b] }; r = s", "[200000]");
    gives("s = [1, 2]; r = []; for i in range(3) { s = s[:-1] + [i]; r = r + [s] }", "[[1,0],[1,1],[1,2]]");
    gives("s = [1, 2]; s = s[:1] + [3]; t = s[1:]; s = s[:1] + [4]; s = s[:1] + [s]; r = [t, s]", "[[3],[1,[1,4]]]");
    gives("t = [1] + [2]; s = [0]; s = s[:0] + [5]; s = t; s = s[:1] + [3]; r = [t, s]", "[[1,2],[1,3]]");
    gives("s = [1]; s = s[:1] + [2]; r = []; for x in s { s = s[:1] + [9]; r = r + [x] }", "[1,2]");
}

static void test_strings(void)
{
    gives("s = \"né€!\"; r = [len(s), s[1], s[-2], s[1:3], s[::-1], chars(s[2:])]",
          "[4,\"é\",\"€\",\"é€\",\"!€én\",[\"€\",\"!\"]]");
    gives("r = [lower(\"AbC\"), lower(\"ÉÇΩ\"), tokens(\" a  b \"), \"ab\" * 2, str(1.5) + str(2)]",
          "[\"abc\",\"éçω\",[\"a\",\"b\"],\"abab\",\"1.52\"]");
    gives("r = [tokens(\"a b \\n\\n c\", \".\"), tokens(\"a\\n\", \".\"), tokens(\"\", \".\")]",
          "[[\"a\",\"b\",\".\",\".\",\"c\"],[\"a\",\".\"],[]]");
    gives("a = \"xx\" + \"y\"; b = a + \"1\"; c = a + \"2\"; r = [a, b, c]", "[\"xxy\",\"xxy1\",\"xxy2\"]");
    gives("r = parse(\"(3 (1 a) (2 b))\", \"trees\").children[1].word", "b");
}

static void test_string_functions(void)
{
    gives("r = [split(\"a_b__c\", \"_\"), split(\" a  b \"), split(\"\", \"_\"), split(\"a::b::c\", \"::\", 1)]",
          "[[\"a\",\"b\",\"\",\"c\"],[\"a\",\"b\"],[\"\"],[\"a\",\"b::c\"]]");
    gives("r = [join(\"-\", [\"a\", \"b\"]), join([\"a\", \"b\"], \"\"), join(\"-\", []), replace(\"aaa.\", \"aa\", "
          "\"é\")]",
          "[\"a-b\",\"ab\",\"\",\"éa.\"]");
    gives("r = [upper(\"aé1\"), strip(\" a b\\n\"), strip(\"éaéx\", \"xé\"), find(\"é€a\", \"a\"), find(\"a\", \"b\")]",
          "[\"AÉ1\",\"a b\",\"a\",2,-1]");
    gives("r = [startswith(\"B-LOC\", (\"I-\", \"B-\")), endswith(\"a\", \"ba\"), endswith(\"ba\", \"a\")]",
          "[true,false,true]");
    gives("a = int(\"1700000000000000001\"); r = [int(\"1.0\"), str(a), a < int(\"1700000000000000002\")]",
          "[1,\"1700000000000000001\",true]");
    fails("r = float(\"1,5\")", "a comma is read neither");
    fails("r = join(\" \", [1])", "join needs a string, not a number");
}

static void test_records(void)
{
    gives("r = dict({a: 1, b: 2}, [(\"c\" + \"d\", 3), (\"a\", 4)])", "{\"a\":4,\"b\":2,\"cd\":3}");
    gives("x = {a: 1}; r = [keys(x), values(x), items(x), get(x, \"a\"), get(x, \"b\"), get(x, \"b\", 0)]",
          "[[\"a\"],[1],[[\"a\",1]],1,null,0]");
    gives("r = join(\" \", [type(x) for x in [null, true, 1, \"\", [], (1,), {}, w, step(h0)]])",
          "null bool number string list tuple record tensor tensor");
    fails("r = dict([(1, 2)])", "write str(key)");
}

static void test_empty_lists(void)
{
    const char *needing_a_shape[] = {"sum((m - 1) ** 2)", "concat(m, h0)",           "concat(m, h0)[1]", "softmax(m)",
                                     "(m + 1) @ (m + 1)", "sum(exp(concat(h0, m)))", "logsumexp(m)"};
    for (size_t i = 0; i < PL_COUNT(needing_a_shape); i++) {
        char body[128];
        snprintf(body, sizeof body, "m = mean([]); output r = %s", needing_a_shape[i]);
        fails(body, "comes from an empty list");
    }
    gives("m = mean([]); loss sum(m * sum(h0)) + mean(m + 1); r = len(concat(float(m), h0))", "3");
}

static void test_statements(void)
{
    gives("a, b = 1, 2; a, b = b, a; (c, d), e = [[3, 4], 5]; f, g = swap(6, 7); r = [a, b, c, d, e, f, g]",
          "[2,1,3,4,5,7,6]");
    gives("p = swap(1, 2); a, b = p; r = [p, a, minus(b=1, a=5), nothing()]", "[[2,1],2,4,null]");
    gives("r = []; for i in range(10 ** 12) { if i == 1 { continue } else if i == 3 { break }; r += [i] }", "[0,2]");
    gives("r = 0; while true { r += 1; for j in [1, 2] { break }; if r < 3 { continue }; break }", "3");
    gives("x = 9; r = [[x * y for y in range(x)] for x in range(4) if x != 2] + [x]", "[[],[0],[0,3,6],9]");
    gives("r = [a + b for a, row in enumerate(example.rows) for b in row if b > 3 and not b == 5]", "[4,7]");
    gives("r = [1 if x or y and not z else 0 for x, y, z in [(1, 0, 1), (0, 1, 1), (0, 1, 0), (0, 0, 0)]]",
          "[1,0,1,0]");
    gives("stack = [1]; top = 2; len = len(stack); K = 5; r = [stack, top, len, K]", "[[1],2,1,5]");
    gives("r = [p.b for p in [{a: 1, b: 2}, {b: 3}, {b: 4, a: 5}]]", "[2,3,4]");
    gives("for a, b in zip([1, 2, 3], range(5, 7)) { }; for i, (c, d) in enumerate([]) { }; r = [a, b]", "[2,6]");
    gives("r = depth(300000)", "300000");
    gives_in(running, "r = [training, epoch, words + 0, len(words), int(words[\"b\"]), words[1], \"z\" in words]",
             "[true,4,3,3,2,\"a\",false]");
}

static void test_errors(void)
{
    fails("x = example.label", "data:5: m.pleat:18:13:");
    fails("x = example.label", "no field 'label'; its fields are x, rows, n, s\n");
    fails("x = example.label", "x = example.label");
    fails("a, b, c = example.x", "expected 3 values to unpack, but there are 2");
    fails("a, b, c = swap(1, 2)", "expected 3 values to unpack, but there are 2");
    fails("x = int(\"1.5\")", "expected a whole number, not \"1.5\"");
    fails("x = float(\"\")", "expected a number");
    fails("x = example.x[2]", "index 2 is out of range for a list of length 2");
    fails("x = example.x[0.5]", "an index must be a whole number");
    fails("x = 1 / (example.n - 7)", "division by zero");
    fails("x = \"a\" + 1", "'+' does not apply to a string and a number");
    fails("x = sorted([1, \"a\"])", "there is no order");
    fails("if example.n > 9 { x = 1 }; y = x", "'x' is read before it has been assigned");
    fails("x = exampel", "unknown name 'exampel'; did you mean 'example'?");
    fails("x = minus(1)", "minus takes 2 arguments, not 1");
    fails("x = step(null)", "the argument 'h' of step needs a tensor, not null");
    fails("x = step([1, \"2\"])", "item 1 of this one is a string");
    fails("x = project([[1, 2], [3]], h0)", "row 0 has 2 items and row 1 has 1");
    fails("for h in [zeros(2), zeros(2), zeros(3)] { x = step(h) }", "[3]");
    fails("h = step(h0); for k in [0, 1, 2] { x = pick(h, k) }", "index 2 is out of range");
    fails("x = word(1)", "str(");
    fails("x = [step(h0)] + step(h0)", "write xs + [x]");
    fails("x = sum([step(h0), [1, 2, 3]])", "sum needs items of one shape");
    fails("loss step(h0)", "a loss must be one number, not a tensor of shape [2]");
    fails("if step(h0) { }", "a condition must be one number");
    fails("output x = {h: step(h0)}", "a record that holds a tensor");
}

static void test_limits(void)
{
    fails("while true { }", "'while' has gone round 10000000 times");
    fails("x = depth(-1)", "nested 2000000 deep");
    fails("for i in range(10 ** 15) { }", "500000000 steps");
    fails("x = range(10 ** 10)", "more than 4 GiB");
    fails("x = [0] * 10 ** 9", "more than 4 GiB");
}

/* How many calls `body` makes, and of how many recipes. */
static void makes(const char *body, size_t calls, size_t recipes)
{
    fixture f;
    CHECK_MESSAGE(start(&f, body, ahead) == PL_VM_DONE, "%s\nstops: %s", body, f.err.text);
    size_t distinct = 0;
    pl_each(call, &f.graph.calls) {
        const pl_call *first = f.graph.calls.at;
        while (first->recipe != call->recipe)
            first++;
        distinct += first == call;
    }
    CHECK_MESSAGE(f.graph.calls.count == calls && distinct == recipes, "%s\nmakes %zu calls of %zu recipes", body,
                  f.graph.calls.count, distinct);
    finish(&f);
}

static void test_calls(void)
{
    makes("x = tanh(w @ example.x + h0) * example.n", 1, 1);
    makes("for n in [1, 2, 3] { x = h0 * n }", 3, 1);
    makes("a = step(example.x); b = step(a); c = step(zeros(2)); d = step(sum([]))", 4, 1);
    makes("a = step(h0); b = step(a); c = step(h0)", 4, 2); /* h0 is one more call, made once */
    makes("m = transpose(layers[1]); a = project(m, example.x)", 1, 1);
    makes("b = h0; a = project(w, b)", 1, 1);
    makes("h = h0; for i in range(3) { h = project(w, h) }", 4, 2);
    makes("for k in [0, 0, 1, 1] { a = project(layers[k], zeros(2)) }", 4, 2);
    makes("for k in [0, 1, 1, 0] { a = layers[k] @ example.x }", 4, 2);
    makes("for k in [0, 1, 1, 0] { a = scale(k, example.x) }", 4, 1);
    makes("d = dropout(h0, 0.5); a = d + d; b = d * d", 3, 3);
    makes("z = sigmoid(sum([])); a = step(z)", 1, 1);
    makes("hs = [word(s) for s in tokens(example.s)]; a = mean(hs + [example.x, sum([])])", 3, 2);
    makes("a = top(2, [], []); b = softmax([]); c = max([]); d = zeros(4, 5)", 0, 0);
    makes("n = 1 + sum([]); a = step(n); b = w @ n; c = pick(a, n) * n; d = one_hot(n, 3); e = mean([a, n])", 7, 7);
    makes("z = mean([]) / 2; a = step(concat([1], z)); b = step(z[:2]); c = project(top(2, [], []), z)", 3, 3);
    makes("a, b = split(layers[0], 2); x = a @ example.x + b @ h0; k = one_hot(sum([]), 2)", 2, 2);
    makes("a, b = pair(example.x); rows = [x for x in a]", 3, 2);
    makes("h = step(example.x); if h != null and len(h) == 2 { a = h[0] }", 2, 2);
}

static void test_origins(void)
{
    fixture f;
    CHECK(start(&f, "a = step(example.rows[1]); b = step(example.rows[1]); c = a * example.n", ahead) == PL_VM_DONE);
    const pl_input_field *fields = f.graph.fields.at;
    CHECK(f.graph.fields.count == 3 && pl_str_is(f.graph.texts.names.at[fields[1].name], "rows"));
    CHECK(fields[0].count == 2 && fields[1].count == 4 && fields[1].width == 2 && fields[2].width == 0);
    const pl_origin *origins = f.graph.origins.at;
    CHECK(f.graph.origins.count == 2 && origins[0].origin == 5 && origins[0].count == 2 && origins[1].origin == 7);
    finish(&f);
}

static void test_reading(void)
{
    fixture f;
    const char *body = "k = argmax(step(h0)); x = word(int(k)); output r = str([\"p\", \"q\"][k]) + str(k)";
    CHECK(start(&f, body, running) == PL_VM_READ);
    size_t count;
    const int32_t *slots = pl_vm_awaited(f.vm, &count);
    CHECK(count == 1 && slots[0] == pl_last(&f.graph.calls).first_result);
    pl_vm_resume(f.vm, (float[]){1});
    CHECK(advance(&f) == PL_VM_DONE && !strcmp(last_text(&f), "q1"));
    CHECK(f.graph.slots.at[pl_last(&f.graph.operands)].data == 1);
    finish(&f);

    CHECK(start(&f, "while sum(step(h0)) { }", (pl_vm_options){PL_VM_RUN, .max_pauses = 2}) == PL_VM_READ);
    pl_vm_resume(f.vm, (float[]){1});
    CHECK(advance(&f) == PL_VM_READ);
    pl_vm_resume(f.vm, (float[]){1});
    CHECK(advance(&f) == PL_VM_FAILED);
    CHECK_CONTAINS(f.err.text, "paused 2 times");
    finish(&f);

    const char *unknown[] = {"x = training",          "x = epoch",  "x = words + 1",
                             "x = int(words[\"a\"])", "truncate()", "x = float(sum(h0))"};
    for (size_t i = 0; i < PL_COUNT(unknown); i++) {
        CHECK_MESSAGE(start(&f, unknown[i], ahead) == PL_VM_UNKNOWN, "%s is known ahead", unknown[i]);
        finish(&f);
    }
}

static void test_truncation(void)
{
    fixture f;
    const char *body = "a = step(example.x); state, n = truncate([(a, zeros(2)), sum(a)], 5)\n"
                       "output r = str([float(state[1]), n]); b = step(state[0][0] + state[0][1] + h0); c = step(a)";
    CHECK(start(&f, body, running) == PL_VM_TRUNCATE);
    size_t count;
    pl_vm_awaited(f.vm, &count);
    CHECK(count == 2);
    pl_graph_truncate(&f.graph);
    pl_vm_resume(f.vm, (float[]){1, 2, 3});
    CHECK(advance(&f) == PL_VM_FAILED && !strcmp(last_text(&f), "[3,5]") && f.graph.calls.count == 2);
    CHECK_CONTAINS(f.err.text, "from before the last truncate");
    finish(&f);

    body = "h = truncate(word(\"p\")); if training { h = word(\"q\") }; collect(words, [[\"r\"], \"s\"])";
    CHECK(start(&f, body, (pl_vm_options){.mode = PL_VM_COLLECT, .training = true}) == PL_VM_DONE);
    size_t entries = 0;
    pl_each(slot, &f.graph.slots)
        entries += slot->source == PL_SLOT_ENTRY;
    CHECK(entries == 4);
    finish(&f);
}

/* Without sweeping, the lists that this drops would pass the limit on memory. */
static void test_long_truncation(void)
{
    fixture f;
    const char *body = "kept = []; s = (lower(\"A\"), {k: [1] + [2]}, example.x)\n"
                       "for i in range(3000) { junk = range(100000) if i % 10 else []; junk = 0\n"
                       "    kept = kept + [[(j, truncate(i)) for j in [7, 8]]] }\n"
                       "output r = str([s, kept[0], kept[-1], len(kept)])";
    pl_vm_status status = start(&f, body, running);
    for (; status == PL_VM_TRUNCATE; status = advance(&f)) {
        pl_graph_truncate(&f.graph);
        pl_vm_resume(f.vm, NULL);
    }
    CHECK_MESSAGE(status == PL_VM_DONE, "%s", f.err.text);
    CHECK_CONTAINS(last_text(&f), "[[\"a\",{\"k\":[1,2]},[1,2]],[[7,0],[8,0]],[[7,2999],[8,2999]],3000]");
    finish(&f);
}

static void test_filters(void)
{
    fixture f;
    CHECK(start(&f, "", ahead) == PL_VM_DONE);
    bool truth = false;
    int32_t yes = pl_tracer_add_expression(f.tracer, "minus(example.n, K) == 4", &f.err);
    int32_t no = pl_tracer_add_expression(f.tracer, "len(example.x) > 2", &f.err);
    int32_t unknown = pl_tracer_add_expression(f.tracer, "training", &f.err);
    int32_t tensor = pl_tracer_add_expression(f.tracer, "sum(h0) > 0", &f.err);
    CHECK(pl_vm_evaluate(f.vm, yes, f.example, &truth, &f.err) && truth);
    CHECK(pl_vm_evaluate(f.vm, no, f.example, &truth, &f.err) && !truth);
    CHECK(!pl_vm_evaluate(f.vm, tensor, f.example, &truth, &f.err));
    CHECK_CONTAINS(f.err.text, "cannot use tensors");
    CHECK(!pl_vm_evaluate(f.vm, unknown, f.example, &truth, &f.err));
    CHECK_CONTAINS(f.err.text, "known only when the model runs");
    CHECK(pl_tracer_add_expression(f.tracer, "other > 1", &f.err) < 0);
    finish(&f);
}

int main(void)
{
    test_numbers();
    test_comparisons();
    test_lists();
    test_stacks();
    test_strings();
    test_string_functions();
    test_records();
    test_empty_lists();
    test_statements();
    test_errors();
    test_limits();
    test_calls();
    test_origins();
    test_reading();
    test_truncation();
    test_long_truncation();
    test_filters();
    return check_status();
}
