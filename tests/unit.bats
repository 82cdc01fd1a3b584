#!/usr/bin/env bats
# Runs the library's C tests.
load common

@test "the library's unit tests pass" {
    local source name failed=''
    for source in "$ROOT"/tests/unit/*_test.c; do
        name=$(basename "$source" .c)
        "$BUILD/tests/unit/$name" >log 2>&1 && continue
        failed+=" $name"
        sed "s/^/$name: /" log
    done
    echo "failed:$failed"
    [[ ! $failed ]]
}
