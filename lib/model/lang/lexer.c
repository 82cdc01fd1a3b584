#include "model/lang/lexer.h"

#include <ctype.h>
#include <math.h>

typedef struct {
    const pl_source *source;
    const char *next;
    pl_span at;    /* of `next` */
    pl_bytes text; /* of the token being read */
    pl_error *err;
} lexer;

/* Longer ones first. */
static const char *const symbols[] = {
    "...", "**=", "//=", "**", "//", "==", "!=", "<=", ">=", "+=", "-=", "*=", "/=", "%=", "@=", "+", "-",
    "*",   "/",   "%",   "@",  "<",  ">",  "=",  "(",  ")",  "[",  "]",  "{",  "}",  ",",  ":",  ";", "."};

static void advance(lexer *lex)
{
    if (*lex->next++ == '\n') {
        lex->at.line++;
        lex->at.column = 1;
    } else if (!pl_continues_character(*lex->next)) {
        lex->at.column++;
    }
}

static void keep(lexer *lex)
{
    pl_put(&lex->text, (pl_str){lex->next, 1});
    advance(lex);
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Names may be in any script. The three UTF-8 ranges left out hold no-break spaces, curly quotes, dashes and the like,
 * which arrive by pasting and are better reported than taken for letters. */
static bool is_letter(char c)
{
    unsigned char byte = (unsigned char)c;
    return byte < 0x80 ? isalpha(byte) || c == '_' : byte != 0xc2 && byte != 0xe2 && byte != 0xef;
}

static void skip_blanks(lexer *lex)
{
    for (;;) {
        size_t length = strspn(lex->next, " \t\f");
        if (*lex->next == '#')
            length = strcspn(lex->next, "\n");
        else if (!strncmp(lex->next, "\\\n", 2))
            length = 2;
        if (!length)
            return;
        while (length--)
            advance(lex);
    }
}

static bool read_number(lexer *lex, pl_token *token)
{
    for (char last = 0;;) {
        char c = *lex->next;
        bool sign = (c == '+' || c == '-') && (last == 'e' || last == 'E');
        if (!is_digit(c) && !is_letter(c) && c != '.' && !sign)
            break;
        if (c == '_' && is_digit(last) && is_digit(lex->next[1]))
            advance(lex);
        else
            keep(lex);
        last = c;
    }
    char *end;
    token->number = strtod(lex->text.at, &end);
    if (*end)
        return pl_fail_at(lex->err, lex->source, token->at, "'%s' is not a number", lex->text.at);
    return isfinite(token->number) || pl_fail_at(lex->err, lex->source, token->at, "this number is too large");
}

static void put_utf8(pl_bytes *out, uint32_t code)
{
    static const uint32_t lead[] = {0x00, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    pl_push(out, (char)(lead[more] | code >> 6 * more));
    while (more--)
        pl_push(out, (char)(0x80 | (code >> 6 * more & 0x3f)));
}

static bool read_code_point(lexer *lex, pl_span at, int digits)
{
    uint32_t code = 0;
    for (int i = 0; i < digits; i++, advance(lex)) {
        int c = (unsigned char)*lex->next;
        if (!isxdigit(c))
            return pl_fail_at(lex->err, lex->source, at, "expected %d hexadecimal digits in this escape", digits);
        code = code << 4 | (uint32_t)(isdigit(c) ? c - '0' : tolower(c) - 'a' + 10);
    }
    if (!code || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
        return pl_fail_at(lex->err, lex->source, at, "a string cannot hold U+%04X", code);
    put_utf8(&lex->text, code);
    return true;
}

static bool read_escape(lexer *lex)
{
    static const char written[] = "ntr\\\"'";
    static const char meant[] = "\n\t\r\\\"'";
    pl_span at = lex->at;
    advance(lex);
    char c = *lex->next;
    if (c == 'x' || c == 'u' || c == 'U') {
        advance(lex);
        return read_code_point(lex, at, c == 'x' ? 2 : c == 'u' ? 4 : 8);
    }
    const char *known = c ? strchr(written, c) : NULL;
    if (!known)
        return pl_fail_at(lex->err, lex->source, at, "unknown escape; write a backslash as \\\\");
    pl_push(&lex->text, meant[known - written]);
    advance(lex);
    return true;
}

static bool read_string(lexer *lex, const pl_token *token)
{
    char quote = *lex->next;
    advance(lex);
    while (*lex->next != quote) {
        if (!*lex->next || *lex->next == '\n')
            return pl_fail_at(lex->err, lex->source, token->at, "this string has no closing %c on its line", quote);
        if (*lex->next != '\\')
            keep(lex);
        else if (!read_escape(lex))
            return false;
    }
    advance(lex);
    return true;
}

static bool read_symbol(lexer *lex, const pl_token *token)
{
    for (size_t i = 0; i < PL_COUNT(symbols); i++) {
        size_t length = strlen(symbols[i]);
        if (!strncmp(lex->next, symbols[i], length)) {
            while (length--)
                keep(lex);
            return true;
        }
    }
    char c = *lex->next;
    if (iscntrl((unsigned char)c))
        return pl_fail_at(lex->err, lex->source, token->at, "unexpected control character 0x%02x", c);
    do
        keep(lex);
    while (pl_continues_character(*lex->next));
    const char *advice = strchr("&|!", c) ? "; the logical operators are 'and', 'or' and 'not'"
                         : c == '^'       ? "; a power is written '**'"
                                          : "";
    return pl_fail_at(lex->err, lex->source, token->at, "unexpected character '%s'%s", lex->text.at, advice);
}

static bool read_token(lexer *lex, pl_token *token)
{
    char c = *lex->next;
    if (!c) {
        token->kind = PL_TOKEN_END;
    } else if (c == '\n') {
        token->kind = PL_TOKEN_NEWLINE;
        advance(lex);
    } else if (is_letter(c)) {
        token->kind = PL_TOKEN_WORD;
        while (is_letter(*lex->next) || is_digit(*lex->next))
            keep(lex);
    } else if (is_digit(c) || (c == '.' && is_digit(lex->next[1]))) {
        token->kind = PL_TOKEN_NUMBER;
        return read_number(lex, token);
    } else if (c == '"' || c == '\'') {
        token->kind = PL_TOKEN_STRING;
        return read_string(lex, token);
    } else {
        token->kind = PL_TOKEN_SYMBOL;
        return read_symbol(lex, token);
    }
    return true;
}

bool pl_lex(const pl_source *source, int32_t file, pl_arena *arena, pl_tokens *tokens, pl_error *err)
{
    lexer lex = {.source = source, .next = source->files.at[file].text, .at = {file, 1, 1}, .err = err};
    bool ok;
    do {
        skip_blanks(&lex);
        lex.text.count = 0;
        pl_token token = {.at = lex.at};
        ok = read_token(&lex, &token);
        token.text = pl_str_copy(arena, (pl_str){lex.text.at, lex.text.count});
        pl_push(tokens, token);
    } while (ok && pl_last(tokens).kind != PL_TOKEN_END);
    pl_release(&lex.text);
    return ok;
}
