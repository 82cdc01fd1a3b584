#!/usr/bin/env bats
# Runs the library's C tests.
load common

@test "the library's unit tests pass" {
    for source in "$ROOT"/tests/unit/*_test.c; do
        echo "$source"
        "$BUILD/tests/unit/$(basename "$source" .c)"
    done
}
