#include "batch/vocab/wordpiece.h"

#include <utf8proc.h>

enum { LONGEST_WORD = 100 /* characters */, MOST_PARTS = 4 /* of a character, and of its UTF-8 */ };

enum { MARK_LENGTH = 2 }; /* "##" starts a piece that continues a word */

typedef struct {
    int32_t first, last;
    int32_t value;
} code_range;

/* Hugging Face's tokeniser classes characters by Unicode 8, so it takes the marks, controls and punctuation that came
 * later for letters. Each range reaches only over what it takes for letters. Three have changed their class since. */
static const code_range older_categories[] = {
#define LETTERS(first, last)              \
    {                                     \
        first, last, UTF8PROC_CATEGORY_LO \
    }
    LETTERS(0x61D, 0x61D),
    LETTERS(0x7FD, 0x7FD),
    LETTERS(0x890, 0x8E2),
    LETTERS(0x9FD, 0x9FE),
    LETTERS(0xA76, 0xA76),
    LETTERS(0xAFA, 0xAFF),
    LETTERS(0xB55, 0xB55),
    LETTERS(0xC04, 0xC3C),
    LETTERS(0xC77, 0xC77),
    LETTERS(0xC84, 0xC84),
    LETTERS(0xD00, 0xD00),
    LETTERS(0xD3B, 0xD3C),
    LETTERS(0xD81, 0xD81),
    LETTERS(0xEBA, 0xEBA),
    LETTERS(0xECE, 0xECE),
    {0x166D, 0x166D, UTF8PROC_CATEGORY_PO},
    LETTERS(0x1715, 0x1715),
    {0x1734, 0x1734, UTF8PROC_CATEGORY_MN},
    LETTERS(0x180F, 0x1886),
    LETTERS(0x1ABF, 0x1ACE),
    LETTERS(0x1B7D, 0x1B7E),
    LETTERS(0x1DF6, 0x1DFB),
    LETTERS(0x2E43, 0x2E5D),
    LETTERS(0xA82C, 0xA82C),
    LETTERS(0xA8C5, 0xA8C5),
    LETTERS(0xA8FF, 0xA8FF),
    LETTERS(0xA9BD, 0xA9BD),
    LETTERS(0x10D24, 0x10F89),
    LETTERS(0x11070, 0x11074),
    LETTERS(0x110C2, 0x110CD),
    {0x111C9, 0x111C9, UTF8PROC_CATEGORY_PO},
    LETTERS(0x111CF, 0x111CF),
    LETTERS(0x1123E, 0x11241),
    LETTERS(0x1133B, 0x1133B),
    LETTERS(0x11438, 0x1145E),
    LETTERS(0x11660, 0x1166C),
    LETTERS(0x116B9, 0x116B9),
    LETTERS(0x1182F, 0x11FFF),
    LETTERS(0x12FF1, 0x13455),
    LETTERS(0x16E97, 0x16F4F),
    LETTERS(0x16FE2, 0x16FF1),
    LETTERS(0x1CF00, 0x1CF46),
    LETTERS(0x1E000, 0x1E4EF),
    LETTERS(0x1E944, 0x1E95F),
};

/* It puts marks in order by Unicode 9, which added these. */
static const code_range ordered_letters[] = {
    {0x8D4, 0x8E1, 0},     {0x1DFB, 0x1DFB, 0},   {0x11442, 0x11446, 0},
    {0x11C3F, 0x11C3F, 0}, {0x1E000, 0x1E02A, 0}, {0x1E944, 0x1E94A, 0},
};

/* Its lower case is Unicode 17's. These capitals are newer than utf8proc 2.8; the value is the first one's small form.
 */
static const code_range newer_capitals[] = {
    {0x1C89, 0x1C89, 0x1C8A},    {0xA7CB, 0xA7CB, 0x264},     {0xA7CC, 0xA7CC, 0xA7CD}, {0xA7CE, 0xA7CE, 0xA7CF},
    {0xA7D2, 0xA7D2, 0xA7D3},    {0xA7D4, 0xA7D4, 0xA7D5},    {0xA7DA, 0xA7DA, 0xA7DB}, {0xA7DC, 0xA7DC, 0x19B},
    {0x10D50, 0x10D65, 0x10D70}, {0x16EA0, 0x16EB8, 0x16EBB},
};

static const code_range ideographs[] = {
    {0x3400, 0x4DBF, 0},   {0x4E00, 0x9FFF, 0},   {0xF900, 0xFAFF, 0},   {0x20000, 0x2A6DF, 0},
    {0x2A700, 0x2B81F, 0}, {0x2B920, 0x2CEAF, 0}, {0x2F800, 0x2FA1F, 0},
};

static const code_range *range_of(int32_t code, const code_range *ranges, size_t count)
{
    for (const code_range *range = ranges; range < ranges + count && range->first <= code; range++)
        if (code <= range->last)
            return range;
    return NULL;
}
#define RANGE_OF(code, ranges) range_of(code, ranges, PL_COUNT(ranges))

static utf8proc_category_t category_of(int32_t code)
{
    const code_range *older = RANGE_OF(code, older_categories);
    return older ? (utf8proc_category_t)older->value : utf8proc_category(code);
}

static bool is_space(int32_t code, utf8proc_category_t category)
{
    return code == '\t' || code == '\n' || code == '\r' ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

static bool is_dropped(int32_t code, utf8proc_category_t category)
{
    return code == 0xFFFD || (category >= UTF8PROC_CATEGORY_CC && category <= UTF8PROC_CATEGORY_CO);
}

/* ASCII's symbols count too. */
static bool is_punctuation(int32_t code)
{
    utf8proc_category_t category = category_of(code);
    return category >= UTF8PROC_CATEGORY_PC && category <= (code < 0x80 ? UTF8PROC_CATEGORY_SO : UTF8PROC_CATEGORY_PO);
}

typedef struct {
    int32_t code;
    uint32_t place; /* of the character that it came from */
} letter;
typedef PL_VEC(letter) letters;

typedef struct {
    int32_t code;
    int order;  /* its combining class */
    bool first; /* of its character's parts */
} part;

typedef struct {
    const pl_wordpiece_rules *rules;
    pl_pieces *pieces;
    letters run;        /* since the last space, as written */
    PL_VEC(part) parts; /* of those */
    letters word;       /* since the last punctuation, as it is looked up */
} cutter;

/* The longest entry that starts at `*next` of the word, which then moves past it; or -1. Writing the mark of a
 * continuation spoils the bytes before it, which are done with. */
static int32_t longest_entry(const pl_names *vocab, char *bytes, const size_t *starts, size_t count, size_t *next)
{
    size_t mark = *next ? MARK_LENGTH : 0;
    char *from = memset(bytes + starts[*next] - mark, '#', mark);
    for (size_t end = count; end > *next; end--) {
        int32_t entry = pl_names_find(vocab, (pl_str){from, (size_t)(bytes + starts[end] - from)});
        if (entry >= 0) {
            *next = end;
            return entry;
        }
    }
    return -1;
}

static bool cut_word(cutter *c)
{
    char bytes[MARK_LENGTH + (size_t)LONGEST_WORD * MOST_PARTS];
    size_t starts[LONGEST_WORD + 1] = {MARK_LENGTH};
    const letter *word = c->word.at;
    for (size_t i = 0; i < c->word.count; i++)
        starts[i + 1] = starts[i] + (size_t)utf8proc_encode_char(word[i].code, (utf8proc_uint8_t *)bytes + starts[i]);
    for (size_t next = 0; next < c->word.count;) {
        uint32_t start = word[next].place;
        int32_t entry = longest_entry(c->rules->vocab, bytes, starts, c->word.count, &next);
        if (entry < 0)
            return false;
        pl_push(c->pieces, (pl_piece){entry, start, word[next - 1].place + 1});
    }
    return true;
}

static void end_word(cutter *c)
{
    size_t before = c->pieces->count;
    if (c->word.count > LONGEST_WORD || (c->word.count && !cut_word(c))) {
        c->pieces->count = before;
        pl_push(c->pieces, (pl_piece){c->rules->unknown, c->word.at[0].place, pl_last(&c->word).place + 1});
    }
    c->word.count = 0;
}

static void add_to_word(cutter *c, int32_t code, uint32_t place)
{
    bool alone = is_punctuation(code);
    if (alone)
        end_word(c);
    pl_push(&c->word, (letter){code, place});
    if (alone)
        end_word(c);
}

static void add_lower_case(cutter *c, letter item)
{
    enum { DOTTED_I = 0x130, DOT_ABOVE = 0x307 }; /* the one capital that becomes two characters */
    const code_range *newer = RANGE_OF(item.code, newer_capitals);
    add_to_word(c, newer ? newer->value + item.code - newer->first : utf8proc_tolower(item.code), item.place);
    if (item.code == DOTTED_I)
        add_to_word(c, DOT_ABOVE, item.place);
}

static void add_letter(cutter *c, letter item)
{
    if (c->rules->lower)
        add_lower_case(c, item);
    else
        add_to_word(c, item.code, item.place);
}

/* Normal form D. The sort looks back no further than a word is long, so that a heap of marks takes linear time. */
static void decompose(cutter *c, int32_t code)
{
    utf8proc_int32_t codes[MOST_PARTS] = {code};
    bool whole = code < 0x80 || RANGE_OF(code, older_categories);
    utf8proc_ssize_t count = whole ? 1 : utf8proc_decompose_char(code, codes, MOST_PARTS, UTF8PROC_DECOMPOSE, NULL);
    for (utf8proc_ssize_t i = 0; i < count; i++) {
        bool ordered = category_of(codes[i]) != UTF8PROC_CATEGORY_LO || RANGE_OF(codes[i], ordered_letters);
        part added = {codes[i], ordered ? utf8proc_get_property(codes[i])->combining_class : 0, !i};
        part *at = pl_extend(&c->parts, 1);
        const part *earliest = at - PL_MIN(c->parts.count - 1, (size_t)LONGEST_WORD);
        for (; added.order && at > earliest && at[-1].order > added.order; at--)
            *at = at[-1];
        *at = added;
    }
}

/* Places stay in their order when marks are sorted: each first part takes the next one. */
static void add_without_accents(cutter *c)
{
    c->parts.count = 0;
    pl_each(item, &c->run)
        decompose(c, item->code);
    size_t taken = 0;
    pl_each(item, &c->parts) {
        taken += item->first;
        if (category_of(item->code) != UTF8PROC_CATEGORY_MN)
            add_letter(c, (letter){item->code, c->run.at[PL_MAX(taken, 1) - 1].place});
    }
}

static void end_run(cutter *c)
{
    if (c->rules->strip_accents)
        add_without_accents(c);
    else
        pl_each(item, &c->run)
            add_letter(c, *item);
    c->run.count = 0;
    end_word(c);
}

static void add_character(cutter *c, int32_t code, uint32_t place)
{
    utf8proc_category_t category = category_of(code);
    if (is_space(code, category)) {
        end_run(c);
        return;
    }
    if (is_dropped(code, category))
        return;
    bool alone = c->rules->split_cjk && RANGE_OF(code, ideographs);
    if (alone)
        end_run(c);
    pl_push(&c->run, (letter){code, place});
    if (alone)
        end_run(c);
}

/* The longest of the kept entries that the text starts with, or -1. */
static int32_t kept_at(const pl_wordpiece_rules *rules, pl_str text, size_t *length)
{
    int32_t found = -1;
    *length = 0;
    for (size_t i = 0; i < rules->kept_count; i++) {
        pl_str name = rules->vocab->names.at[rules->kept[i]];
        if (name.at[0] == text.at[0] && name.length > *length && name.length <= text.length &&
            !memcmp(name.at, text.at, name.length)) {
            found = rules->kept[i];
            *length = name.length;
        }
    }
    return found;
}

void pl_wordpiece(const pl_wordpiece_rules *rules, pl_str text, pl_pieces *pieces)
{
    cutter c = {.rules = rules, .pieces = pieces};
    for (uint32_t place = 0; text.length;) {
        size_t length;
        int32_t kept = kept_at(rules, text, &length);
        uint32_t start = place;
        if (kept >= 0) {
            end_run(&c);
            for (size_t i = 0; i < length; i++)
                place += !pl_continues_character(text.at[i]);
            pl_push(pieces, (pl_piece){kept, start, place});
        } else {
            utf8proc_int32_t code;
            utf8proc_ssize_t read = utf8proc_iterate((const void *)text.at, (utf8proc_ssize_t)text.length, &code);
            length = (size_t)PL_MAX(read, 1);
            add_character(&c, read > 0 ? code : 0xFFFD, place++);
        }
        text = (pl_str){text.at + length, text.length - length};
    }
    end_run(&c);
    pl_release(&c.run);
    pl_release(&c.parts);
    pl_release(&c.word);
}
