/* Cuts one file of a model into tokens. */
#ifndef PL_LEXER_H
#define PL_LEXER_H

#include "model/lang/source.h"

typedef enum {
    PL_TOKEN_END,
    PL_TOKEN_NEWLINE,
    PL_TOKEN_WORD,
    PL_TOKEN_NUMBER,
    PL_TOKEN_STRING,
    PL_TOKEN_SYMBOL,
} pl_token_kind;

typedef struct {
    pl_token_kind kind;
    pl_span at;
    pl_str text; /* ends in a NUL; a string's escapes are resolved */
    double number;
} pl_token;

typedef PL_VEC(pl_token) pl_tokens;

/* Appends the file's tokens and an END. Their text lives in `arena`. */
bool pl_lex(const pl_source *source, int32_t file, pl_arena *arena, pl_tokens *tokens, pl_error *err);

/* Whether the token is this word or symbol. */
static inline bool pl_token_is(const pl_token *token, const char *text)
{
    return (token->kind == PL_TOKEN_WORD || token->kind == PL_TOKEN_SYMBOL) && pl_str_is(token->text, text);
}

/* Whether the token and the next are `import "file"`. */
static inline bool pl_token_imports(const pl_token *token)
{
    return pl_token_is(token, "import") && token[1].kind == PL_TOKEN_STRING;
}

#endif
