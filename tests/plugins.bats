#!/usr/bin/env bats
# Operations from C plug-ins: the example, and tests/cells/plugin.c.
load common

build_plugin() {
    "${CC:-cc}" -shared -fPIC -I "$ROOT/lib/include" "$@"
}

setup_file() {
    export HUBER=$BATS_FILE_TMPDIR/huber.so BOUNDS=$BATS_FILE_TMPDIR/bounds.so
    build_plugin "$ROOT/data/examples/huber.c" -o "$HUBER"
    build_plugin "$ROOT/tests/cells/plugin.c" -o "$BOUNDS"
}

# model BODY: a model whose cell f has that body, and two examples for it.
model() {
    cat >m.pleat <<END
input jsonl
param w[3] = constant(1)
cell f(x: [3], y: [3]) { $1 }
def main(example) {
    value = f(w * example.x, example.y)
    output value = value
    loss sum(value)
}
END
    printf '%s\n' '{"x": [0.25, 3, -2], "y": [0, 1, 1]}' '{"x": [1, 2, 4], "y": [1, 2.25, 0]}' >in.jsonl
}

prepare() {
    parse-to-trace --plugin "$1" -m m.pleat in.jsonl -o in.h5
    checkpoint init --plugin "$1" in.h5 -o start.h5
}

outputs() {
    run-forward --plugin "$1" -c start.h5 --json in.h5 | jq '.outputs.value | flatten[]' >values
}

w_gradient() {
    run-backward --plugin "$1" -c start.h5 in.h5 -o gradients.h5
    dataset gradients.h5 grads/w >values
}

@test "the example gives the Huber loss and its gradient" {
    model 'return huber(x, y, delta=0.5)'
    prepare "$HUBER"
    outputs "$HUBER"
    assert_close 1e-6 values 0.03125 0.875 1.375 0 0.03125 1.875
    # The error, clipped to delta, times x, over both examples.
    w_gradient "$HUBER"
    assert_close 1e-6 values 0.0625 1 3
    run-backward --plugin "$HUBER" -c start.h5 --check in.h5
}

@test "an operation runs in a def, and on the rows of a branch" {
    model 'return huber(x, 2 * x) if x[0] > 0.5 else x'
    sed -i 's/output value = value/output value = huber(value, zeros(3), delta=2)/' m.pleat
    prepare "$HUBER"
    outputs "$HUBER"
    assert_close 1e-6 values 0.03125 4 2 0.125 1.125 5
    run-backward --plugin "$HUBER" -c start.h5 --check in.h5
}

@test "a shape rule's complaint has the model's line" {
    model 'return huber(x, y[1:])'
    assert_fails 1 'm.pleat:3:33: huber: it takes two tensors of one shape' \
        parse-to-trace --plugin "$HUBER" -m m.pleat in.jsonl
    model 'return huber(x, y, delta=x[0])'
    assert_fails 1 "the attribute 'delta' must be a constant number" \
        parse-to-trace --plugin "$HUBER" -m m.pleat in.jsonl
}

@test "a failure in forward comes back with its message" {
    model 'return huber(log(x), y)'
    prepare "$HUBER"
    assert_fails 1 'huber: an input is not finite' run-forward --plugin "$HUBER" -c start.h5 --json in.h5
}

@test "a missing gradient is named, but only where it is needed" {
    model 'return x * bounds(x)[1]'
    prepare "$BOUNDS"
    outputs "$BOUNDS"
    assert_close 1e-6 values 0.75 9 -6 4 8 16
    assert_fails 1 'the gradient of bounds is needed' run-backward --plugin "$BOUNDS" -c start.h5 in.h5

    model 'return x * bounds(stop_gradient(x))[0]'
    prepare "$BOUNDS"
    w_gradient "$BOUNDS"
    assert_close 1e-6 values 0.5 -4 8
}

@test "a grad clause supplies a missing gradient" {
    model 'return bounds(x)[1] } grad(d) { return d * one_hot(argmax(x), 3), 0'
    prepare "$BOUNDS"
    w_gradient "$BOUNDS"
    assert_close 1e-6 values 0 3 4
}

@test "a C program loads a plug-in with pleat_load_plugin" {
    "$BUILD/tests/unit/api_plugin_test" "$HUBER"
}

@test "neither a model nor a checkpoint loads a plug-in" {
    model 'return huber(x, y)'
    cp "$HUBER" huber.so
    assert_fails 1 "unknown function 'huber'" parse-to-trace -m m.pleat in.jsonl
    prepare huber.so
    assert_fails 1 'give --plugin FILE' run-forward -c start.h5 --json in.h5
}

@test "a file that is no fit plug-in is refused" {
    model 'return x'
    build_plugin -DVERSION=99 "$ROOT/tests/cells/plugin.c" -o newer.so
    build_plugin -DNAME='"tanh"' "$ROOT/tests/cells/plugin.c" -o clash.so
    build_plugin -Dpleat_plugin=other "$ROOT/tests/cells/plugin.c" -o other.so
    assert_fails 1 'version 99' parse-to-trace --plugin newer.so -m m.pleat in.jsonl
    assert_fails 1 "already an operation named 'tanh'" parse-to-trace --plugin clash.so -m m.pleat in.jsonl
    assert_fails 1 'does not define pleat_plugin' parse-to-trace --plugin other.so -m m.pleat in.jsonl
    assert_fails 1 'absent.so' parse-to-trace --plugin absent.so -m m.pleat in.jsonl
}
