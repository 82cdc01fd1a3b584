/* A unit test is a program that makes checks and ends with `return check_status();`. tests/unit.bats runs them all. */
#ifndef CHECK_H
#define CHECK_H

#include "base/error.h"

#include <stdint.h>

void check_that(bool ok, const char *file, int line, const char *format, ...) PL_PRINTF(4);
/* Within `tolerance`, relative to the larger of 1 and the expected value's size. */
bool is_close(double actual, double expected, double tolerance);
double random_unit(uint64_t key, uint64_t counter); /* uniform in (0, 1) */
int check_status(void);

#define CHECK_MESSAGE(ok, ...) check_that(ok, __FILE__, __LINE__, __VA_ARGS__)
#define CHECK(ok) CHECK_MESSAGE(ok, "%s", #ok)
#define CHECK_CLOSE(actual, expected, tolerance)                                                                     \
    ({                                                                                                               \
        double actual_ = (actual);                                                                                   \
        double expected_ = (expected);                                                                               \
        CHECK_MESSAGE(is_close(actual_, expected_, tolerance), "%s is %.9g, not %.9g", #actual, actual_, expected_); \
    })
#define CHECK_CONTAINS(text, part) CHECK_MESSAGE(strstr(text, part) != NULL, "no '%s' in: %s", part, text)
/* For a call that fills `err`. A failure ends the test, as what follows depends on the call. */
#define REQUIRE(ok, err)                                     \
    ({                                                       \
        if (!(ok)) {                                         \
            CHECK_MESSAGE(false, "%s: %s", #ok, (err).text); \
            exit(check_status());                            \
        }                                                    \
    })

#endif
