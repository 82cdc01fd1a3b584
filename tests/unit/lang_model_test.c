/* Loading a model: constants, sizes, vocabularies, imports, and telling two models apart. */
#include "check.h"
#include "model/lang/bundled.h"
#include "model/lang/model.h"

#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static pl_error err;

static pl_model *finish(pl_source *source, bool was_read, const char *define)
{
    bool ok = was_read && (!define || pl_source_define(source, define, &err));
    pl_model *model = ok ? pl_model_load(source, &err) : NULL;
    pl_source_free(source);
    return model;
}

static pl_model *try_text(const char *text, const char *define)
{
    pl_source source = {0};
    return finish(&source, pl_source_from_text(&source, "m.pleat", text, &err), define);
}

static pl_model *try_file(const char *path)
{
    pl_source source = {0};
    return finish(&source, pl_source_read(&source, path, &err), NULL);
}

static pl_model *loaded(pl_model *model)
{
    REQUIRE(model, err);
    return model;
}

static void refused(pl_model *model, const char *message)
{
    CHECK_MESSAGE(!model, "a model loads, though: %s", message);
    CHECK_CONTAINS(err.text, message);
    pl_model_free(model);
}

static double constant(const pl_model *model, const char *name)
{
    pl_symbol symbol = pl_model_find(model, pl_str_of(name));
    return symbol.what == PL_IS_CONSTANT ? model->constants.at[symbol.index].content.number : NAN;
}

static void check_shape(const pl_model *model, int param, const char *expected)
{
    pl_bytes text = {0};
    pl_model_put_shape(&text, model, &model->params.at[param].shape);
    CHECK_MESSAGE(!strcmp(text.at, expected), "%s is not %s", text.at, expected);
    pl_release(&text);
}

static void check_constants(void)
{
    const char *text = "const H = 10\nconst G = 4 * H + LATER\nconst LATER = -7 // 2\nconst REST = -7 % 3\n"
                       "const S = 1 / sqrt(16) if 5 < H < 15 else max(H, 2) ** 2\nconst ON = not H or 0 and 1 / 0\n";
    pl_model *model = loaded(try_text(text, NULL));
    CHECK(constant(model, "G") == 36 && constant(model, "REST") == 2);
    CHECK(constant(model, "S") == 0.25 && constant(model, "ON") == 0);
    pl_model_free(model);
    model = loaded(try_text(text, "H=20"));
    CHECK(constant(model, "G") == 76 && constant(model, "S") == 400);
    pl_model_free(model);
    model = loaded(try_text(text, "ON=True"));
    CHECK(constant(model, "ON") == 1);
    pl_model_free(model);

    refused(try_text(text, "h=3"),
            "-D h: m.pleat has no such constant (it has H, G, LATER, REST, S, ON); did you mean 'H'?");
    refused(try_text(text, "H"), "-D H: expected NAME=VALUE");
    refused(try_text(text, "H=nan"), "the value must be a number");
    refused(try_text(text, "H=3x"), "the value must be a number");
}

/* Checks the constants as JSON, after the source has been through a file. */
static void check_values(const char *text, const char *define, const char *expected)
{
    pl_model *model = loaded(try_text(text, define));
    pl_bytes json = {0};
    pl_source source = {0};
    pl_source_put_json(&json, &model->source);
    pl_model_free(model);
    model = loaded(finish(&source, pl_source_from_json(&source, json.at, &err), NULL));
    json.count = 0;
    pl_put_constants_json(&json, model->constants.at, model->constants.count);
    CHECK_CONTAINS(json.at, expected);
    pl_release(&json);
    pl_model_free(model);
}

static void check_strings_and_lists(void)
{
    const char *text = "const S = 'é' + 'b'\nconst L = [2] * 2 + [len(S)]\nconst N = L[-1] + len(L) + (S in ['12'])\n"
                       "const C = cos(pi) if -inf < 0 and S != '007' else [(S, 1)]";
    check_values(text, NULL, "{\"S\": \"éb\", \"L\": [2,2,2], \"N\": 5, \"C\": -1}");
    check_values(text, "S=12", "{\"S\": \"12\", \"L\": [2,2,2], \"N\": 6,");
    check_values(text, "S=007", "\"C\": [[\"007\",1]]}");
    check_values(text, "L=[\"a\", 7]", "\"L\": [\"a\",7], \"N\": 9,");
    refused(try_text(text, "L=3"), "-D L=3: the value must be a list");
}

static void check_free_sizes(void)
{
    pl_model *model =
        loaded(try_text("vocab words\ncell f[n, e](k: const, i: int[e], x: [2, n], w: words[n]) {}", NULL));
    const pl_argument *arguments = model->cells.at[0].arguments.at;
    CHECK(model->cells.at[0].sizes.count == 2 && !arguments[0].free && arguments[1].free == 1 &&
          arguments[2].free == 2);
    CHECK(arguments[1].kind == PL_ARG_INT && arguments[3].kind == PL_ARG_VOCAB && arguments[3].shape->count == 1);
    pl_model_free(model);
}

static void check_replaced_main(void)
{
    pl_model *model = loaded(try_text("import 'treelstm.pleat'\ndef main(tree) { output mine = 1 }", NULL));
    CHECK(model->defs.at[pl_model_index(model, PL_IS_DEF, pl_str_of("main"))].at.file == 0);
    pl_model_free(model);
    model = loaded(try_text("import 'graph-conv.pleat'\ndef main(graph) { output class = 1 }", NULL));
    CHECK(model->outputs.count == 1 && model->outputs.at[0].vocab == -1 && !model->metrics.count);
    pl_model_free(model);
}

static void check_wrong_declarations(void)
{
    static const char *const cases[][2] = {
        {"const A = B\nconst B = A + 1", "1:7: the constant 'A' depends on itself"},
        {"const A = 1 / 0", "1:13: this has no finite value"},
        {"const A = 'x'\nparam w[A]", "2:9: expected a number, not a string"},
        {"const A = {a: 1}", "1:11: expected a number, a string, a list"},
        {"const A = [1][1]", "index 1 is out of range for a list of 1"},
        {"const A = [[0] * 1000] * 1000", "at most 65536 items"},
        {"cell f[n](x: [n + 1]) {}", "1:8: a free size is taken from an argument"},
        {"cell f[n](x: [n], n: int) {}", "1:8: 'n' names both a free size and an argument"},
        {"const A = 1\nconst A = 2", "2:7: 'A' is already declared at m.pleat:1"},
        {"input text\ninput csv", "2:7: 'input' is already declared"},
        {"vocab words\nconst V = len(words)", "2:15: a constant cannot depend on the size of 'words'"},
        {"const WIDTH = 2\nparam w[WIDHT]",
         "2:9: there is no constant or vocabulary named 'WIDHT'; did you mean 'WIDTH'?"},
        {"param w[3 / 2]", "1:11: expected a whole number, at least 1, but this is 1.5"},
        {"param w[0]", "at least 1, but this is 0"},
        {"param w[1e30]", "too large for a size"},
        {"param w[1e10, 1e10]", "1:8: this shape holds too many numbers"},
        {"param w[1e7, 1e7]", "more than 2^32 weights"},
        {"param w[2] = uniform", "1:14: expected zeros, ones, constant(x), uniform(a), normal(s) or glorot"},
        {"param w[2] = normal(-1)", "cannot be negative"},
        {"param w[2] = constant(1e39)", "too large for a 32-bit float"},
        {"vocab words min -1", "at least 1, but this is -1"},
        {"vocab words\ncell f(w: word) {}", "not 'word'; did you mean 'words'?"},
        {"def f() { output y: tags = 1 }", "1:21: expected a vocabulary's name, not 'tags'"},
        {"vocab tags\ndef f() { output y: tags = 1; output y = 2 }",
         "2:31: every 'output y' must name the same vocabulary"},
        {"import \"nowhere.pleat\"", "1:8: there is no 'nowhere.pleat' beside this file"},
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++)
        refused(try_text(cases[i][0], NULL), cases[i][1]);
}

static void check_sizes(void)
{
    pl_model *model = loaded(try_text("vocab words\nvocab tags closed\nparam a[words, 5] = normal(1 / words)\n"
                                      "param b[len(tags) + 2]\nparam c[3 * tags, tags * words, 200]\nparam d[] = ones",
                                      NULL));
    CHECK(!model->bound && pl_model_size_unknown(model, model->params.at[1].shape.dim[0]));
    CHECK(!pl_model_size_unknown(model, 5));
    check_shape(model, 0, "[words, 5]");
    check_shape(model, 1, "[tags + 2]");
    check_shape(model, 2, "[3 * tags, tags * words, 200]");

    pl_names tables[2] = {0};
    pl_names_add(&tables[0], pl_str_of("<unk>"));
    pl_names_add(&tables[0], pl_str_of("the"));
    CHECK(!pl_model_bind(model, tables, &err));
    CHECK_CONTAINS(err.text, "m.pleat:4:13: the vocabulary 'tags' is empty");
    pl_names_add(&tables[1], pl_str_of("NOUN"));
    CHECK(!pl_model_bind(model, (pl_names[]){{.names.count = (1 << 24) + 1}, tables[1]}, &err));
    CHECK_CONTAINS(err.text, "'words' has 16777217 entries, and the most is 16777216");
    REQUIRE(pl_model_bind(model, tables, &err), err);
    const pl_param *params = model->params.at;
    check_shape(model, 2, "[3, 2, 200]");
    check_shape(model, 3, "[]");
    CHECK(params[0].axis_vocab[0] == 0 && params[0].axis_vocab[1] == -1 && params[1].axis_vocab[0] == -1);
    CHECK(params[0].init == PL_INIT_NORMAL && params[0].init_value == 0.5);
    CHECK(params[1].init == PL_INIT_CONSTANT && params[1].init_value == 0);
    CHECK(params[2].init == PL_INIT_GLOROT && params[3].init_value == 1);
    CHECK(params[1].offset == 16 && params[2].offset == 32 && model->weight_count == 32 + 1200 + 16);
    pl_model_free(model);
    pl_names_free(&tables[0]);
    pl_names_free(&tables[1]);
}

static void check_tables(void)
{
    pl_model *model = loaded(try_text("input conllu\nconst V = 50\nvocab words min 2 max V with '<s>', '</s>'\n"
                                      "cell f(x: [V], i: int, k: const, w: words) { return x }\ngrad(d) { return d }\n"
                                      "def other(words) { return words['hidden'] }\n"
                                      "def main(e) { output a = words['</s>']; output b: words = words['the']\n"
                                      "metric b = 1; output a = 2 }",
                                      NULL));
    const pl_vocab *words = model->vocabs.at;
    CHECK(!strcmp(model->format, "conllu") && words->min_count == 2 && words->max_size == 50 && !words->closed);
    CHECK(words->required.count == 3 && pl_str_is(words->required.at[2], "the"));
    const pl_argument *arguments = model->cells.at[0].arguments.at;
    CHECK(arguments[0].kind == PL_ARG_TENSOR && arguments[1].kind == PL_ARG_INT && arguments[2].kind == PL_ARG_CONST);
    CHECK(arguments[3].kind == PL_ARG_VOCAB && arguments[3].vocab == 0 && model->cells.at[0].grad_names->count == 1);
    CHECK(model->outputs.count == 2 && model->outputs.at[0].vocab == -1 && model->outputs.at[1].vocab == 0);
    const pl_node *const *statements = model->defs.at[1].body->child;
    CHECK(statements[1]->number == 1 && statements[2]->number == 0 && statements[3]->number == 0);
    pl_model_free(model);
}

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && !fclose(file));
}

static void check_imports(void)
{
    static const char *const files[][2] = {
        {"main.pleat", "const E = 3\nimport 'parts/a.pleat'\nimport './base.pleat'\nconst H = 2 * E\ninput csv"},
        {"parts/a.pleat", "import '../base.pleat'\nimport '../main.pleat'\nparam a[G]"},
        {"base.pleat", "input text\nconst H = 100\nconst G = 4 * H\ndef helper() {}"},
        {"clash.pleat", "import 'base.pleat'\ndef helper() {}"},
        {"treelstm.pleat", "import 'treelstm.pleat'\nconst H = 7"},
    };
    char folder[] = "imports-XXXXXX";
    CHECK(mkdtemp(folder) && !chdir(folder) && !mkdir("parts", 0700));
    for (size_t i = 0; i < PL_COUNT(files); i++)
        write_file(files[i][0], files[i][1]);

    pl_model *model = loaded(try_file("parts/../main.pleat"));
    CHECK(model->source.files.count == 3 && !strcmp(model->format, "csv"));
    check_shape(model, 0, "[24]");
    refused(try_file("clash.pleat"), "base.pleat:4:5: 'helper' is already declared at clash.pleat:2");
    refused(try_file("parts"), "parts: Is a directory");
    refused(try_text("import 'base.pleat'", NULL), "there is no 'base.pleat'");
    pl_model *narrow = loaded(try_file("treelstm.pleat"));
    CHECK(constant(narrow, "H") == 7 && constant(narrow, "CLASSES") == 5);
    pl_model_free(narrow);

    for (size_t i = 0; i < PL_COUNT(files); i++)
        CHECK(!remove(files[i][0]));
    CHECK(!rmdir("parts") && !chdir("..") && !rmdir(folder));

    /* With the files gone, the source still has all that it needs. */
    pl_bytes json = {0};
    REQUIRE(pl_source_define(&model->source, "E=0.25", &err), err);
    pl_source_put_json(&json, &model->source);
    pl_source source = {0};
    pl_model *restored = loaded(finish(&source, pl_source_from_json(&source, json.at, &err), NULL));
    check_shape(restored, 0, "[2]");
    pl_model_free(restored);
    pl_model_free(model);
    pl_release(&json);
}

static void check_damaged_sources(void)
{
    static const char *const cases[][2] = {
        {"{", "damaged"},
        {"{\"files\": []}", "damaged"},
        {"{\"files\": [{\"name\": \"m\", \"text\": 1}]}", "damaged"},
        {"{\"files\": [{\"name\": \"m\", \"text\": \"\"}], \"defines\": {\"H\": [1]}}", "damaged"},
        {"{\"files\": [{\"name\": \"m\", \"text\": \"import 'treelstm.pleat'\"}]}", "lacks 'treelstm.pleat'"},
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        pl_source source = {0};
        refused(finish(&source, pl_source_from_json(&source, cases[i][0], &err), NULL), cases[i][1]);
    }
}

static void check_bundled(void)
{
    for (const pl_bundled_file *file = pl_bundled_files; file->name; file++) {
        if (!strstr(file->text, "\ndef main("))
            refused(try_file(file->name), "is not a model, but a file that models import");
        else
            pl_model_free(loaded(try_file(file->name)));
    }
    CHECK(!strstr(err.text, " lstm,") && !strstr(err.text, " lstm-lm,"));
    refused(try_file("treeltsm"), "graph-conv, ");
    CHECK_CONTAINS(err.text, "did you mean 'treelstm'?");
}

static void check_same(void)
{
    static const char *const cases[][3] = {
        {"# A comment.\r\nconst H = 2.0;  param w[\n  H]", NULL, NULL},
        {"const H = 2\nparam w[H]", "H=2", NULL},
        {"const H = 2\nparam w[H]", "H=3", "H is 2 in a.h5, but 3 in b.h5"},
        {"const H = 2\n\n  param v[H]", NULL,
         "a.h5 has 'param w[H]' (m.pleat:2) where b.h5 has 'param v[H]' (m.pleat:3)"},
        {"const H = 2", NULL, "where that of b.h5 ends"},
    };
    pl_model *a = loaded(try_text("const H = 2\nparam w[H]", NULL));
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        pl_model *b = loaded(try_text(cases[i][0], cases[i][1]));
        CHECK(pl_model_same(a, "a.h5", b, "b.h5", &err) == !cases[i][2]);
        if (cases[i][2])
            CHECK_CONTAINS(err.text, cases[i][2]);
        pl_model_free(b);
    }
    pl_model_free(a);
}

int main(void)
{
    check_constants();
    check_strings_and_lists();
    check_free_sizes();
    check_replaced_main();
    check_wrong_declarations();
    check_sizes();
    check_tables();
    check_imports();
    check_damaged_sources();
    check_bundled();
    check_same();
    return check_status();
}
