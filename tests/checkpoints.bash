# For the tests of checkpoints.

# start MODEL DATA [OPTION]...: makes traces.h5 and start.h5, for a model in tests/models.
start() {
    parse-to-trace -m "$ROOT/tests/models/$1.pleat" "${@:2}" -o traces.h5
    checkpoint init traces.h5 -o start.h5
}

# in_h5 FILE CODE: runs Python with the file, which is made if absent, as `f`, and NumPy as `np`.
in_h5() {
    "$PYTHON" -c "import h5py, numpy as np
with h5py.File('$1', 'a') as f: $2"
}

# dataset FILE PATH: its numbers or quoted strings, on one line.
dataset() {
    h5dump -y -w 0 -m %.9g -d "$2" -o "$BATS_TEST_TMPDIR/.dataset" "$1" >/dev/null
    tr -s ', \n' ' ' <"$BATS_TEST_TMPDIR/.dataset" | sed 's/^ //; s/ $//; s/\\000//g'
}

# assert_dataset FILE PATH NUMBER...
assert_dataset() {
    assert_close 1e-6 <(dataset "$1" "$2") "${@:3}"
}
