#!/usr/bin/env bats
# print and assert.
load common

# prepare BODY: a model with that main, and its traces and checkpoint. What tracing prints goes to `traced`.
prepare() {
    printf 'input jsonl\nvocab words\nparam embed[words, 2] = constant(1)\nparam w[2] = constant(2)
        cell f(x: [2]) { return dropout(w * x, 0.5) }\ndef main(e) {\n%s\n}\n' "$1" >m.pleat
    printf '%s\n' '{"x": [1, 2], "s": "a"}' '{"x": [3, -4], "s": "b"}' >e.jsonl
    parse-to-trace -m m.pleat e.jsonl -o traces.h5 2>traced
    checkpoint init traces.h5 -o start.h5 2>>traced
}

@test "print shows plain values while tracing, and tensors when they run, once and in order" {
    prepare 'print("s is", e.s, [1.5, null, (true, "x")], {k: words["a"]})'
    diff traced - <<'END'
e.jsonl:1: example 0: s is a [1.5, null, (true, "x")] {"k": words["a"]}
e.jsonl:2: example 1: s is b [1.5, null, (true, "x")] {"k": words["a"]}
END
    prepare 'print("first"); h = f(e.x); print([h, sum(h) / 0]); if h[1] > 0 { print(truncate(h) + 1) }'
    [[ ! -s traced ]]
    run-forward -c start.h5 --json traces.h5 2>&1 >/dev/null | sort -s -k1,1 >ran
    diff ran - <<'END'
e.jsonl:1: example 0: first
e.jsonl:1: example 0: [[2, 4], inf]
e.jsonl:1: example 0: [3, 5]
e.jsonl:2: example 1: first
e.jsonl:2: example 1: [[6, -8], -inf]
END
}

@test "a cell prints its own draws, sizes and the branch that it takes, and its tape has the same gradient" {
    cat >m.pleat <<'END'
input jsonl
param w[2] = constant(2)
cell inner(y: []) { print("inner", [y, 1.5, null]); return y }
cell f[n](x: [n, 2]) {
    if training { print("noise", noise(1).shape) }
    h = dropout(w * x, 0.5)
    if sum(x) > 5 { print("large", x.shape, x[1:]); inner(max(x)) } else { print("small", x * w) }
    if training { print("kept", sum(h)) }
    return sum(h)
}
def main(e) { y = f(e); output y = y; loss y + f(e) }
END
    printf '%s\n' '[[1, 2]]' '[[1, 2], [3, 4]]' '[]' >e.jsonl
    parse-to-trace -m m.pleat e.jsonl -o traces.h5
    checkpoint init traces.h5 -o start.h5
    run-forward -c start.h5 --json traces.h5 2>&1 >/dev/null | sort -u >ran
    diff ran - <<'END'
e.jsonl:1: example 0: small [[2, 4]]
e.jsonl:2: example 1: inner [4, 1.5, null]
e.jsonl:2: example 1: large (2, 2) [[3, 4]]
e.jsonl:3: example 2: small []
END
    run-forward -c start.h5 --tape traces.h5 -o tape.h5 2>ran
    [[ $(grep -m1 'example 1: kept' ran | cut -d ' ' -f 5) == "$(dataset tape.h5 outputs/y/values | xargs | cut -d ' ' -f 2)" ]]
    run-backward -c start.h5 tape.h5 -o printed.h5
    sed -i -E 's/print\(([^;}]*)\)/0/g' m.pleat
    parse-to-trace -m m.pleat e.jsonl -o traces.h5
    checkpoint init traces.h5 | run-backward -c - traces.h5 -o silent.h5
    h5diff printed.h5 silent.h5 /grads
}

@test "print and assert change no weight, though they make calls and look up words" {
    local steps='h = embed[e.s]; for i in range(6) { LOOK h = f(h + w) + f(w) }; loss sum(h * e.x)'
    for look in '' 'print(f(h), w, embed[e.s + "!"], words["z"]); assert h == h, sum(h);' 'assert len(f(h)) == 2;'; do
        prepare "${steps/LOOK/$look}"
        train -c start.h5 --epochs 2 --lr 0.0001 traces.h5 -o end.h5 &>/dev/null
        echo "$(dataset end.h5 params/w) $(dataset end.h5 params/embed)"
    done >weights
    [[ $(sort -u weights | wc -l) == 1 && $(cut -d ' ' -f 1 weights) != 2* ]]
}

@test "nor do they change the draws that a tape replays" {
    prepare 'h = w * e.x; for i in range(6) { assert abs(h) < 1e6; h = f(h + w) + f(w) }; loss sum(h * e.x)'
    run-backward -c start.h5 traces.h5 -o direct.h5
    run-forward -c start.h5 --tape traces.h5 | run-backward -c start.h5 -o taped.h5
    assert_close 1e-6 <(dataset taped.h5 grads/w) "$(dataset direct.h5 grads/w)"
}

@test "an assertion names the example, the line and its message, before any error that follows from it" {
    prepare 'assert e.s != "c", 1 / 0; h = f(e.x)
        assert h > 0, ["h is", h]
        output y = [1][int(h[1] < 0)]'
    assert_fails 1 'e.jsonl:2: m.pleat:8:9: the assertion failed: ["h is", [6, -8]]' run-forward -c start.h5 traces.h5
    prepare 'assert sum(f(e.x)) > 0'
    assert_fails 1 'e.jsonl:2: m.pleat:7:1: the assertion failed' run-forward -c start.h5 traces.h5
    sed -i 's/^assert.*/assert(e.s == "a", "not " + e.s)/' m.pleat
    assert_fails 1 'e.jsonl:2: m.pleat:7:1: the assertion failed: not b' parse-to-trace -m m.pleat e.jsonl
}

@test "run-backward tells where the first loss or gradient stopped being finite" {
    prepare 'loss sum(sqrt(w * e.x))'
    run-backward -c start.h5 traces.h5 -o gradients.h5 2>said
    grep -q 'e.jsonl:2: the loss is not finite: m.pleat:7:.*sqrt gives NaN' said
    prepare 'loss sum(sqrt(w * e.x - 2 * w * e.x + 6) + 0 * w)'
    run-backward -c start.h5 traces.h5 -o gradients.h5 2>said
    grep -q 'e.jsonl:2: the gradient of w is not finite' said
}
