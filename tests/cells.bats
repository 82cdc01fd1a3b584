#!/usr/bin/env bats
# The values and gradients of tensor code. cases.py and free_cases.py in tests/cells list what is compared with NumPy.
load common

prepare() {
    parse-to-trace -m model.pleat examples.jsonl -o traces.h5
    checkpoint init --seed 1 traces.h5 -o start.h5
}

# check_cases SCRIPT FORM
check_cases() {
    "$PYTHON" -B "$ROOT/tests/cells/$1.py" write "$2"
    prepare
    run-forward -c start.h5 --json traces.h5 >results.jsonl
    "$PYTHON" -B "$ROOT/tests/cells/$1.py" compare "$2"
    run-forward -c start.h5 --json -b 1 traces.h5 | cmp - results.jsonl
    run-backward -c start.h5 --check traces.h5
}

# model EXAMPLE...: takes the model on standard input.
model() {
    { echo 'input jsonl' && cat; } >model.pleat
    printf '%s\n' "$@" >examples.jsonl
    prepare
}

# outputs FILTER [OPTION...]: applies a jq filter to each example's outputs.
outputs() {
    run-forward -c start.h5 --json "${@:2}" traces.h5 | jq -c ".outputs | $1"
}

gradient() {
    run-backward -c start.h5 traces.h5 -o gradients.h5
    dataset gradients.h5 "grads/$1" >values
}

@test "in a cell, every case has NumPy's value and the gradient of finite differences" {
    check_cases cells cell
}

@test "so it has on weights that all rows share" {
    check_cases cells weights
}

@test "so it has in a def" {
    check_cases cells def
}

@test "so it has with free sizes, 0 and 1 among them, in a cell" {
    check_cases free cell
}

@test "so it has with free sizes in a def" {
    check_cases free def
}

@test "a grad clause and stop_gradient replace a derivative" {
    model '{"x": [2, -3]}' '{"x": [-1, 5]}' <<'END'
param a[2] = constant(1)
param b[2] = constant(1)
cell step(slope: const, x: [2]) {
    return x > 0
} grad(d) {
    return slope * d
}
def main(example) {
    output y = step(0.5, a * example.x)
    loss 3 * sum(step(0.5, a * example.x)) + dot(stop_gradient(b * example.x), b)
}
END
    outputs '.y[][]' >values
    assert_close 0 values 1 0 0 1
    gradient a
    assert_close 1e-6 values 1.5 3
    gradient b
    assert_close 1e-6 values 1 2
}

@test "the zero of an empty list takes the shape that its use asks for" {
    model '{"xs": []}' '{"xs": [[1, 2], [3, 4]]}' <<'END'
param w[1, 2] = constant(2)
param wide[1, 5] = constant(1)
cell last(x: [2]) { return x[1] }
def main(example) {
    xs = [ones(2) * x for x in example.xs]
    output y = (w @ (sum(xs) + 1))[0]
    output y = (wide @ concat(mean(xs), 7, exp(0 * max(xs))))[0]
    output y = last(sum(xs) - 1)
    output y = dot(sum(xs) + 1, [1, 10])
    left, right = split(sum([concat(x, 2 * x) for x in xs]), 2)
    output y = last(right) + (split(transpose(w), 2)[1] @ [1])[0]
}
END
    outputs '.y[]' >values
    assert_close 1e-6 values 4 9 -1 11 2 24 14 5 75 14
}

@test "logsumexp of impossible scores is minus infinity, and not NaN" {
    model '[0, 0]' '[0, 1]' <<'END'
def main(p) { output impossible = logsumexp(log(p * ones(2))) < -1e38 }
END
    [[ $(outputs '.impossible[0]' | xargs) == '1 0' ]]
}

@test "strings find their vocabulary in a def and in a cell" {
    model '{"word": "a", "tag": "x"}' '{"word": "a", "tag": "x"}' '{"word": "b", "tag": "y"}' <<'END'
vocab words
vocab tags closed
param embed[words, 2] = constant(1)
param out[tags, 2] = constant(0.5)
cell is_b(word: words) { return word == words["b"] }
def main(example) {
    logits = out @ embed[example.word]
    output y = cross_entropy(logits, example.tag)
    output y = argmax(logits) == example.tag
    output y = is_b(example.word)
}
END
    outputs '.y[]' >values
    assert_close 1e-6 values 0.693147 1 0 0.693147 1 0 0.693147 0 1
}

@test "an index out of range names the example" {
    printf '%s\n' 'input jsonl' 'def main(example) { loss cross_entropy(ones(3), example.k) }' >model.pleat
    printf '%s\n' '{"k": 2}' '{"k": 3}' >examples.jsonl
    assert_fails 1 'examples.jsonl:2' parse-to-trace -m model.pleat examples.jsonl
}

@test "dropout keeps the mean, shares a named mask within an example, and is off out of training" {
    model '{"n": 1}' '{"n": 2}' <<'END'
param w[4000] = constant(1)
cell drop(x: [4000]) { return dropout(x, 0.25), dropout(x, 0.25, "shared") }
def main(example) {
    a, b = drop(w)
    c, d = drop(w)
    output y = [mean(a), max(a), mean(a == c), mean(b == d), mean(b == dropout(w, 0.25, "shared"))]
    output mask = b
}
END
    outputs '.y[][]' --tape >values
    assert_close 0.04 values 1 1.3333 0.625 1 1 1 1.3333 0.625 1 1
    [[ $(outputs .mask --tape | sort -u | wc -l) == 2 ]]
    outputs '.y[][]' >values
    assert_close 0 values 1 1 1 1 1 1 1 1 1 1
}

@test "sample follows the softmax, and noise is uniform" {
    model '{}' <<'END'
param w[1]
def main(example) {
    output y = mean([one_hot(sample(log(ones(3) * [1, 3, 6])), 3) for i in range(4000)])
    u = noise(4000)
    output z = [mean(u), mean(u * u), min(u) > 0, max(u) < 1, mean(u * noise(4000))]
}
END
    outputs '.y[][], .z[][]' >values
    assert_close 0.03 values 0.1 0.3 0.6 0.5 0.3333 1 1 0.25
}

@test "the mean of a vector whose length only a later use would settle is refused" {
    cat >open.pleat <<'EOF'
input jsonl
param w[2, 5]
def main(example) {
    v = concat(w[0][:2], sum([w[1][:3] for _ in example]))
    output y = w @ (v - mean(v))
}
EOF
    echo '[1]' | parse-to-trace -m open.pleat -o full.h5
    assert_fails 1 "its length is not known" parse-to-trace -m open.pleat <<<'[]'
}

@test "whole numbers in a cell are exact, or an error that names the cell and the limit" {
    model '[2000, 3]' '[-2000, 3]' <<'END'
cell hash(a: int, b: int) { return (a * 7919 + b) % 1000, a * a * a / 1e9, (a * 7919 + b) // 7 }
cell divide(a: [], b: []) { return a % b, a // b }
def main(x) {
    for y in hash(x[0], x[1]) + divide(16777215, 3.5) + divide(1, 0.1) { output y = y }
}
END
    outputs '.y[]' >values
    assert_close 1e-8 values 3 8 2262571 0 4793490 0.09999999 9 3 -8 -2262571 0 4793490 0.09999999 9
    echo '[20001, 3]' | parse-to-trace -m model.pleat -o large.h5
    assert_fails 1 'a whole number in hash has reached 2^24' run-forward -c start.h5 --json large.h5
    for large in 'a * a' 'a ** 2 % 7' '(16777217 - a) % 7' '[a, 1] @ [7919, 3] // 7' '(a * 7919 * (a > 0) + 3) % 7' \
        '(a * [7919, 3] + 3) % 7' 'outer([a, 1], [a, 1]) % 7' 'relu(a) * a % 7'; do
        model 20001 <<<"cell f(a: int) { return $large }; def main(x) { output y = f(x) }"
        assert_fails 1 'a whole number in f has reached 2^24' run-forward -c start.h5 --json traces.h5
    done
    for large in 'sum([f(x)] * 1001) % 10' '(max([f(x), f(3)]) * 7919 + 3) % 10'; do
        model 20001 <<<"cell f(a: int) { return a + 0 }; def main(x) { output y = $large }"
        assert_fails 1 'has reached 2^24' run-forward -c start.h5 --json traces.h5
    done
    sed -i 's/output y = .*/output y = f(x) }/' model.pleat
    assert_fails 1 'f takes a whole number, of size below 16777216' parse-to-trace -m model.pleat <<<16777217
}

@test "a float that an int has touched is still only a float" {
    model 0 <<<'cell f(x: [], k: int) { return where(k > 0, (x / k) % 1, 0), (x * (k >= 0)) // 86400, max(x * ones(1), 0, 6) }
def main(k) { for y in f(1.7e9, k) { output y = sum(y) } }'
    [[ $(outputs .y) == '[0,19675,1700000000]' ]]
}

@test "max and min take the axis and keepdims in order, in cells and defs" {
    model '[[1, 2, 3.5], [-4, -2, -2.5]]' <<'END'
cell peaks(x: [2, 3]) { return max(x, 1, true), x }
def main(e) { most, x = peaks(e); output y = most; output z = min(x, 0, true) }
END
    [[ $(outputs '[.y[0], .z[0]]') == '[[[3.5],[-2]],[[-4,-2,-2.5]]]' ]]
}

@test "plain numbers keep their order, their remainders and their NaNs" {
    model '{"times": [1700000003, 1700000001, 1700000009, 1700000003], "id": 1700000000000000001, "nan": NaN}' <<'END'
def main(e) {
    output y = [argmax(e.times), argmin(e.times), argsort(e.times + [e.nan])[1], argsort(e.times + [e.nan])[4]]
    output z = [e.id % 10, clip(e.nan, 0, 1), max([1, e.nan, 2]), min(e.nan, 1)]
}
END
    [[ $(outputs '.y[0] + .z[0]') == '[2,1,0,4,1,null,null,null]' ]]
}

@test "sizes that disagree or do not fit name the call, the example and the sizes" {
    model '{"x": [1, 2], "y": [3, 4], "i": [1]}' <<'END'
param position[3]
cell pair[n, e](x: [n], y: [n], i: int[e]) { return (x * y + position[:n])[i] + x[0] }
def main(example) { output y = pair(example.x, example.y, example.i) }
END
    refused() { assert_fails 1 "$2" parse-to-trace -m model.pleat <<<"$1"; }
    refused '{"x": [1, 2], "y": [3], "i": []}' "pair takes [n] as 'y', where n is 2 (from 'x'), not [1]"
    refused '{"x": [1, 2], "y": [3], "i": []}' ':1: model.pleat:4'
    refused '{"x": [1, 2, 3, 4], "y": [1, 2, 3, 4], "i": []}' 'from 0 to n is out of range for [3], where n is 4'
    refused '{"x": [], "y": [], "i": []}' 'index 0 is out of range for [n], where n is 0'
    for index in 2 -1; do
        echo "{\"x\": [1, 2], \"y\": [3, 4], \"i\": [0, $index]}" | cat examples.jsonl - >wrong.jsonl
        parse-to-trace -m model.pleat wrong.jsonl -o wrong.h5
        assert_fails 1 "wrong.jsonl:2: model.pleat:3:75: the index $index is out of range" run-forward -c start.h5 --json wrong.h5
    done
}

@test "an assert in a cell changes no result, and stops only the calls that reach it" {
    model '[1, 2]' '[-5]' '[]' <<'END'
cell root[n](x: [n]) {
    if n > 1 { assert x > 0, "a root of a negative number" }
    return sqrt(abs(x * x)), n
}
def main(x) { output y = root(x)[0] }
END
    outputs '.y[][]' >values
    assert_close 1e-6 values 1 2 5
    echo '[3, -1]' | parse-to-trace -m model.pleat -o wrong.h5
    assert_fails 1 'a root of a negative number' run-forward -c start.h5 --json wrong.h5
}

@test "a plug-in may have the name of a function that was built in later" {
    sed 's/"huber"/"gelu"/' "$ROOT/data/examples/huber.c" >own.c
    "${CC:-cc}" -shared -fPIC -I "$ROOT/lib/include" own.c -o own.so
    printf '%s\n' 'input jsonl' 'cell f(x: [1]) { return gelu(x, 0 * x) }' 'def main(x) { output y = sum(f(x)) }' >model.pleat
    echo '[0.5]' | parse-to-trace --plugin own.so -m model.pleat -o traces.h5
    checkpoint init --plugin own.so traces.h5 -o start.h5
    outputs '.y[]' --plugin own.so >values
    assert_close 1e-6 values 0.125
}
