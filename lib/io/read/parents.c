/* The format `parents`: a file of tokens, one of parent pointers and perhaps one of relations, line beside line.
 * Pointers beyond the tokens are a constituency tree's inner nodes, which have no form. */
#include "io/read/format.h"
#include "io/read/sentence.h"

enum { TOKENS, POINTERS, RELATIONS, MOST_FILES };

typedef struct {
    pl_lines files[MOST_FILES];
} parents_reader;

static bool open_parents(pl_input *input, pl_error *err)
{
    parents_reader *reader = input->state;
    for (size_t i = 0; i < input->path_count; i++)
        if (!pl_lines_open(&reader->files[i], input->paths[i], input->on_idle, err))
            return false;
    return true;
}

static void close_parents(void *state)
{
    parents_reader *reader = state;
    for (int i = 0; i < MOST_FILES; i++)
        pl_lines_close(&reader->files[i]);
}

/* Moves every file on by a line. One may end in more blank lines than another. */
static pl_read_status next_lines(pl_lines *files, size_t count, pl_error *err)
{
    for (;;) {
        const pl_lines *ended = NULL;
        const pl_lines *filled = NULL;
        size_t ends = 0;
        pl_read_status all = PL_READ_EXAMPLE;
        for (pl_lines *file = files; file < files + count; file++) {
            pl_read_status status = pl_lines_next(file, err);
            if (status == PL_READ_FAILED)
                return status;
            ends += status == PL_READ_END;
            ended = status == PL_READ_END ? file : ended;
            filled = pl_trim(file->line).length ? file : filled;
            all = status == PL_READ_BAD ? status : all;
        }
        if (ended && filled) {
            (void)pl_fail_on(err, filled, filled->number, "the files have unequal counts: %s has only %lld lines",
                             ended->name, (long long)ended->number);
            return PL_READ_FAILED;
        }
        if (!ends || ends == count)
            return ends ? PL_READ_END : all;
    }
}

static bool check_counts(const pl_lines *files, bool has_relations, size_t words, size_t nodes, pl_error *err)
{
    const pl_lines *pointers = &files[POINTERS];
    if (nodes < words || (nodes && !words))
        return pl_fail_on(err, pointers, pointers->number, "%zu parents for the %zu tokens in %s", nodes, words,
                          files[TOKENS].name);
    size_t relations = has_relations ? pl_count_words(files[RELATIONS].line) : nodes;
    return relations == nodes ||
           pl_fail_on(err, &files[RELATIONS], pointers->number, "%zu relations for the %zu parents in %s", relations,
                      nodes, pointers->name);
}

/* With inner nodes, the words are exactly the leaves. Otherwise the lines of the files do not belong together. */
static bool words_are_leaves(pl_value tokens, size_t words)
{
    for (size_t i = 0; words < tokens.length && i < tokens.length; i++)
        if ((i < words) != !tokens.items[i].record->fields[PL_TOKEN_CHILDREN].length)
            return false;
    return true;
}

/* The pointer -1 marks a token that the parser left out of the tree. */
static bool fill_token(pl_value token, pl_str form, pl_str pointer, pl_str relation, pl_error *err)
{
    pl_value *fields = token.record->fields;
    if (form.length)
        fields[PL_TOKEN_FORM] = pl_string(form);
    if (relation.length && !pl_str_is(relation, "_"))
        fields[PL_TOKEN_DEPREL] = pl_string(relation);
    int64_t head = pl_parse_whole(pointer);
    if (head >= 0)
        fields[PL_TOKEN_HEAD] = pl_number((double)head);
    return head >= 0 || pl_str_is(pointer, "-1") ||
           pl_fail(err, "'%.*s' is not a parent's number; the tokens' file comes first", PL_EXCERPT(pointer));
}

static pl_read_status next_parents(pl_input *input, pl_arena *arena, pl_example *example, pl_error *err)
{
    pl_lines *files = ((parents_reader *)input->state)->files;
    pl_read_status status = next_lines(files, input->path_count, err);
    if (status != PL_READ_EXAMPLE)
        return status;
    *example = (pl_example){.file = files[TOKENS].name, .line = files[TOKENS].number};
    pl_str text = pl_str_copy(arena, files[TOKENS].line);
    pl_str forms = text;
    pl_str pointers = files[POINTERS].line;
    pl_str relations = pl_str_copy(arena, files[RELATIONS].line);
    size_t words = pl_count_words(forms);
    pl_value tokens = pl_list(arena, pl_count_words(pointers));
    if (!check_counts(files, input->path_count > RELATIONS, words, tokens.length, err))
        return PL_READ_BAD;

    bool ok = true;
    for (size_t i = 0; ok && i < tokens.length; i++) {
        tokens.items[i] = pl_token_new(arena, pl_token_keys, PL_TOKEN_FIELDS, i + 1);
        ok = fill_token(tokens.items[i], pl_next_word(&forms), pl_next_word(&pointers), pl_next_word(&relations), err);
    }
    size_t culprit;
    if (!ok || !pl_sentence_new(tokens, arena, &example->value, &culprit, err))
        return pl_bad_on(err, &files[POINTERS], example->line, "%s", err->text);
    if (!words_are_leaves(tokens, words))
        return pl_bad_on(err, &files[POINTERS], example->line,
                         "%u parents for the %zu tokens in %s, which are not the leaves of that tree", tokens.length,
                         words, example->file);
    example->value.record->fields[PL_SENTENCE_TEXT] = pl_string(text);
    return PL_READ_EXAMPLE;
}

const pl_format pl_parents_format = {"parents",
                                     PL_READS_ALL_PATHS,
                                     .state_size = sizeof(parents_reader),
                                     .open = open_parents,
                                     .next = next_parents,
                                     .close = close_parents};
