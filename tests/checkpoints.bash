# For the tests of checkpoints.

# start MODEL DATA [OPTION]...: makes traces.h5 and start.h5, for a model in tests/models.
start() {
    parse-to-trace -m "$ROOT/tests/models/$1.pleat" "${@:2}" -o traces.h5
    checkpoint init traces.h5 -o start.h5
}

# assert_dataset FILE PATH NUMBER...
assert_dataset() {
    assert_close 1e-6 <(dataset "$1" "$2") "${@:3}"
}
