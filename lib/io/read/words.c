#include "io/read/words.h"

#include "io/read/reader.h"

pl_str pl_next_word(pl_str *rest)
{
    pl_str word = {rest->at + pl_indent(*rest), 0};
    const char *end = rest->at + rest->length;
    while (word.at + word.length < end && !pl_is_space(word.at[word.length]))
        word.length++;
    *rest = pl_after(*rest, (size_t)(word.at - rest->at) + word.length);
    return word;
}

size_t pl_count_words(pl_str text)
{
    size_t count = 0;
    bool after_space = true;
    for (size_t i = 0; i < text.length; i++) {
        bool space = pl_is_space(text.at[i]);
        count += after_space & !space;
        after_space = space;
    }
    return count;
}

size_t pl_count_byte(pl_str text, char byte)
{
    enum { BLOCK = 32 }; /* a loop of a fixed length is vectorised */
    size_t count = 0;
    size_t i = 0;
    for (; i + BLOCK <= text.length; i += BLOCK) {
        uint8_t in_block = 0;
        for (size_t k = 0; k < BLOCK; k++)
            in_block += text.at[i + k] == byte;
        count += in_block;
    }
    for (; i < text.length; i++)
        count += text.at[i] == byte;
    return count;
}

pl_value pl_split_tokens(pl_str text, pl_arena *arena)
{
    pl_value tokens = pl_list(arena, pl_count_words(text));
    for (uint32_t i = 0; i < tokens.length; i++)
        tokens.items[i] = pl_string(pl_next_word(&text));
    return tokens;
}

pl_value pl_split_marking_lines(pl_str text, pl_value mark, pl_arena *arena)
{
    pl_words lines = {0};
    pl_split(&lines, text, '\n');
    pl_value tokens = pl_list(arena, pl_count_words(text) + lines.count - 1);
    pl_value *next = tokens.items;
    for (size_t i = 0; i < lines.count; i++) {
        if (i)
            *next++ = mark;
        for (pl_str word; (word = pl_next_word(&lines.at[i])).length;)
            *next++ = pl_string(word);
    }
    pl_release(&lines);
    return tokens;
}

void pl_split(pl_words *parts, pl_str text, char separator)
{
    parts->count = 0;
    if (separator == ' ') {
        for (pl_str word; (word = pl_next_word(&text)).length;)
            pl_push(parts, word);
        return;
    }
    for (const char *end; (end = memchr(text.at, separator, text.length));) {
        pl_push(parts, (pl_str){text.at, (size_t)(end - text.at)});
        text = pl_after(text, pl_last(parts).length + 1);
    }
    pl_push(parts, text);
}
