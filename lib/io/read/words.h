/* Cutting text into words, cells and numbers. */
#ifndef PL_WORDS_H
#define PL_WORDS_H

#include "base/text.h"

typedef PL_VEC(pl_str) pl_words;

/* A pl_str's initialiser. */
#define PL_LITERAL(name)       \
    {                          \
        name, sizeof(name) - 1 \
    }

/* ASCII only: a non-breaking space is part of its word. */
static inline bool pl_is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline pl_str pl_after(pl_str text, size_t count)
{
    return (pl_str){text.at + count, text.length - count};
}

static inline bool pl_starts_with(pl_str text, pl_str start)
{
    return text.length >= start.length && !memcmp(text.at, start.at, start.length);
}

static inline size_t pl_indent(pl_str text)
{
    size_t count = 0;
    while (count < text.length && pl_is_space(text.at[count]))
        count++;
    return count;
}

static inline pl_str pl_trim(pl_str text)
{
    text = pl_after(text, pl_indent(text));
    while (text.length && pl_is_space(text.at[text.length - 1]))
        text.length--;
    return text;
}

/* Takes the next run between white space off `rest`. It is empty at the end. */
pl_str pl_next_word(pl_str *rest);
size_t pl_count_words(pl_str text);
size_t pl_count_byte(pl_str text, char byte);
/* Replaces `parts` by the texts between separators, or by the words if the separator is a space. */
void pl_split(pl_words *parts, pl_str text, char separator);

#endif
