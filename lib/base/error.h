/* How the library reports failure: it fills a message and returns false, NULL or -1. It never prints or exits. */
#ifndef PL_ERROR_H
#define PL_ERROR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    char text[2048];
    bool quiet;      /* the reader of our output went away: stop without a message */
    bool no_memory;  /* an allocation failed */
    int32_t example; /* 1 + the example of the graph that is to blame, or 0 */
} pl_error;

#define PL_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Messages quote data, so their control characters are escaped, but for line feeds and tabs. */
void pl_error_set(pl_error *err, const char *format, ...) PL_PRINTF(2);
void pl_error_prefix(pl_error *err, const char *format, ...) PL_PRINTF(2);

/* Both are always false, so that a caller can return them. `pl_fail_in` puts "CONTEXT: " before the message in `err`.
 */
#define pl_fail(err, ...) (pl_error_set(err, __VA_ARGS__), false)
#define pl_fail_in(err, ...) (pl_error_prefix(err, __VA_ARGS__), false)

/* Copies text, with \xNN for each byte that could steer a terminal or is not UTF-8, unless it is among the `spared`.
 * It stops where `room` ends, adds a NUL, and returns the length. */
size_t pl_escape_controls(char *to, size_t room, const char *text, size_t length, const char *spared);

#endif
