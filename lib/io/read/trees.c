/* The formats `trees` and `brackets`. A backslash keeps a bracket or backslash after it in the word, as written. */
#include "io/read/format.h"
#include "io/read/nested.h"

enum { LABEL, WORD, CHILDREN, NODE_FIELDS };
static const pl_str node_keys[] = {PL_LITERAL("label"), PL_LITERAL("word"), PL_LITERAL("children")};
static const signed char depth_change[256] = {['('] = 1, [')'] = -1};
static const bool ends_word[256] = {[0] = 1, ['('] = 1, [')'] = 1, [' '] = 1, ['\t' ... '\r'] = 1};

typedef struct {
    pl_value label, word;
    size_t first_child; /* in `finished` */
} open_node;

typedef struct {
    pl_nested nested;
    pl_str rest; /* the trees that share lines with the last one, and come after it */
    int64_t line;
    PL_VEC(open_node) path;
    PL_VEC(pl_value) finished; /* nodes whose parents are open */
} tree_reader;

static int64_t tree_balance(pl_str line)
{
    if (!pl_count_byte(line, '\\'))
        return (int64_t)pl_count_byte(line, '(') - (int64_t)pl_count_byte(line, ')');
    int64_t depth = 0;
    for (size_t i = 0; i < line.length; i++) {
        depth += depth_change[(unsigned char)line.at[i]];
        if (__builtin_expect(line.at[i] == '\\', 0))
            i++;
    }
    return depth;
}

static bool ends_in_opening(pl_str text)
{
    while (text.length && !ends_word[(unsigned char)text.at[text.length - 1]])
        text.length--;
    return text.length && text.at[text.length - 1] == '(';
}

static bool is_banner(pl_str line)
{
    return pl_starts_with(line, pl_str_of("*x*")) || line.at[0] == '#';
}

static const pl_nesting labelled_syntax = {tree_balance, ends_in_opening, is_banner, ")", false};
static const pl_nesting unlabelled_syntax = {tree_balance, ends_in_opening, NULL, ")", false};

/* The length of the tree at the start of balanced text, or 0 if no tree starts there. */
static size_t tree_length(pl_str text)
{
    enum { BLOCK = 16 }; /* a loop of a fixed length is vectorised */
    int64_t depth = 0;
    for (size_t i = 0; i < text.length;) {
        uint8_t opening = 0, closing = 0, backslashes = 0;
        if (depth && i + BLOCK <= text.length) {
            for (size_t k = 0; k < BLOCK; k++) {
                opening += text.at[i + k] == '(';
                closing += text.at[i + k] == ')';
                backslashes += text.at[i + k] == '\\';
            }
            if (!backslashes && closing < depth) {
                depth += opening - closing;
                i += BLOCK;
                continue;
            }
        }
        for (size_t end = PL_MIN(i + BLOCK, text.length); i < end; i += 1 + (text.at[i] == '\\')) {
            depth += depth_change[(unsigned char)text.at[i]];
            if (depth <= 0)
                return i ? i + 1 : 0;
        }
    }
    return 0;
}

/* What is left of `text` after the trees that it starts with. */
static pl_str after_trees(pl_str text)
{
    for (size_t length; (length = tree_length(text));)
        text = pl_trim(pl_after(text, length));
    return text;
}

/* The text ends in a NUL. */
static char *word_end(char *at)
{
    for (; !ends_word[(unsigned char)*at]; at++)
        if (*at == '\\' && (at[1] == '(' || at[1] == ')' || at[1] == '\\'))
            at++;
    return at;
}

static pl_value make_node(pl_arena *arena, pl_value label, pl_value word, const pl_value *children, size_t count)
{
    pl_value node = pl_record_of(arena, node_keys, NODE_FIELDS);
    pl_value list = pl_list(arena, count);
    for (size_t i = 0; i < count; i++)
        list.items[i] = children[i];
    node.record->fields[LABEL] = label;
    node.record->fields[WORD] = word;
    node.record->fields[CHILDREN] = list;
    return node;
}

static bool close_node(tree_reader *reader, pl_arena *arena, pl_error *err)
{
    const open_node *open = &reader->path.at[--reader->path.count];
    size_t count = reader->finished.count - open->first_child;
    if (!count && open->label.kind == PL_NULL)
        return pl_fail(err, "a pair of brackets is empty");
    if (count && open->word.kind != PL_NULL)
        return pl_fail(err, "the word '%.*s' stands beside subtrees; trees without labels need -f brackets",
                       PL_EXCERPT(pl_value_text(open->word)));
    pl_value node = make_node(arena, open->label, open->word, reader->finished.at + open->first_child, count);
    reader->finished.count = open->first_child;
    pl_push(&reader->finished, node);
    return true;
}

/* A leaf's several words become one, with single spaces, where the first one lies. */
static void add_labelled_word(tree_reader *reader, char *at, size_t length)
{
    open_node *open = &pl_last(&reader->path);
    bool childless = open->first_child == reader->finished.count;
    if (childless && open->label.kind == PL_NULL) {
        open->label = pl_string((pl_str){at, length});
    } else if (open->word.kind == PL_NULL) {
        open->word = pl_string((pl_str){at, length});
    } else if (childless) {
        char *end = at - (at - open->word.text) + open->word.length;
        *end = ' ';
        memmove(end + 1, at, length);
        open->word.length += 1 + (uint32_t)length;
    }
}

/* `at` is one balanced tree or bare word, which ends in a NUL and lives in the arena. */
static bool build_tree(tree_reader *reader, char *at, bool labelled, pl_arena *arena, pl_value *tree, pl_error *err)
{
    const pl_value null = {0};
    reader->path.count = reader->finished.count = 0;
    pl_reserve(&reader->finished, 1);
    while (*at) {
        char *start = at++;
        if (*start == '(') {
            pl_push(&reader->path, (open_node){.first_child = reader->finished.count});
        } else if (*start == ')') {
            if (!close_node(reader, arena, err))
                return false;
        } else if (!pl_is_space(*start)) {
            at = word_end(start);
            size_t length = (size_t)(at - start);
            if (labelled)
                add_labelled_word(reader, start, length);
            else
                pl_push(&reader->finished, make_node(arena, null, pl_string((pl_str){start, length}), NULL, 0));
        }
    }
    *tree = reader->finished.at[0];
    return true;
}

static bool is_bare_word(pl_str text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (ends_word[(unsigned char)text.at[i]])
            return false;
        i += text.at[i] == '\\' && i + 1 < text.length && !pl_is_space(text.at[i + 1]);
    }
    return true;
}

/* Reads the lines of the next tree, and gives its length. They may hold more trees, but nothing else. */
static pl_read_status read_lines(pl_input *input, bool labelled, size_t *length, pl_error *err)
{
    tree_reader *reader = input->state;
    pl_lines *lines = &input->lines;
    pl_read_status status =
        pl_nested_next(&reader->nested, labelled ? &labelled_syntax : &unlabelled_syntax, lines, err);
    if (status == PL_READ_BAD && memmem(pl_lines_held(lines).at, pl_lines_held(lines).length, "\\)", 2))
        pl_error_set(err, "%s; note that \\) is part of a word", err->text);
    if (status != PL_READ_EXAMPLE)
        return status;
    pl_str text = pl_trim(pl_lines_held(lines));
    reader->line = reader->nested.first_line;
    *length = !labelled && is_bare_word(text) ? text.length : tree_length(text);
    pl_str stray = after_trees(pl_trim(pl_after(text, *length)));
    if (!stray.length) {
        reader->rest = text;
        return PL_READ_EXAMPLE;
    }
    int64_t line = reader->line + (int64_t)pl_count_byte((pl_str){text.at, (size_t)(stray.at - text.at)}, '\n');
    if (stray.at[0] == ')')
        return pl_bad_on(err, lines, line, "unbalanced brackets: one closes that was not opened");
    pl_str word = pl_next_word(&stray);
    return pl_bad_on(err, lines, line, "'%.*s' is outside any tree's brackets", PL_EXCERPT(word));
}

static pl_read_status next_tree(pl_input *input, bool labelled, pl_arena *arena, pl_example *example, pl_error *err)
{
    tree_reader *reader = input->state;
    size_t length = tree_length(reader->rest);
    pl_read_status status = length ? PL_READ_EXAMPLE : read_lines(input, labelled, &length, err);
    if (status != PL_READ_EXAMPLE)
        return status;
    char *text = pl_take(arena, char, length + 1);
    memcpy(text, reader->rest.at, length);
    text[length] = '\0';

    example->line = reader->line;
    example->no_numbers = true;
    length += pl_indent(pl_after(reader->rest, length));
    if (length < reader->rest.length)
        reader->line += (int64_t)pl_count_byte((pl_str){reader->rest.at, length}, '\n');
    reader->rest = pl_after(reader->rest, length);
    if (!build_tree(reader, text, labelled, arena, &example->value, err))
        return pl_bad_on(err, &input->lines, example->line, "%s", err->text);
    if (input->with_source)
        example->value = pl_with_source(example->value, example->value, arena);
    return PL_READ_EXAMPLE;
}

static pl_read_status next_labelled(pl_input *input, pl_arena *arena, pl_example *example, pl_error *err)
{
    return next_tree(input, true, arena, example, err);
}

static pl_read_status next_unlabelled(pl_input *input, pl_arena *arena, pl_example *example, pl_error *err)
{
    return next_tree(input, false, arena, example, err);
}

static void close_trees(void *state)
{
    tree_reader *reader = state;
    pl_release(&reader->path);
    pl_release(&reader->finished);
}

const pl_format pl_trees_format = {"trees", .state_size = sizeof(tree_reader), .next = next_labelled,
                                   .close = close_trees};
const pl_format pl_brackets_format = {"brackets", .state_size = sizeof(tree_reader), .next = next_unlabelled,
                                      .close = close_trees};
