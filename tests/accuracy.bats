#!/usr/bin/env bats
# scripts/accuracy/run, on the recipes that need no public data.
load common

accuracy() {
    PLEAT_BIN=${PLEAT_BIN:-$ROOT/bin} PLEAT_BUILD=$PWD "$ROOT/scripts/accuracy/run" "$@"
}

@test "the recipe for moe learns a task that has four cases" {
    accuracy moe >figures
    awk '$1 == "accuracy:" { learnt = $2 > 0.9 } END { exit !learnt }' figures
}

@test "every recipe's name and data are checked before any runs" {
    assert_fails 2 "There is no recipe 'lstm'" accuracy moe lstm
    PLEAT_SHARED='' assert_fails 2 'word-lm needs PLEAT_SHARED' accuracy moe word-lm
    [[ ! -e accuracy ]]
}
