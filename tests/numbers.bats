#!/usr/bin/env bats
# What size and batching must not change: long sums, gradients of lookups, and the memory that values take.
load common

# model EXAMPLE...: takes the model on standard input.
model() {
    { echo 'input jsonl' && cat; } >model.pleat
    printf '%s\n' "$@" | parse-to-trace -m model.pleat -o traces.h5
    checkpoint init --seed 1 traces.h5 -o start.h5
}

outputs() {
    run-forward -c start.h5 --json traces.h5 | jq '.outputs[] | flatten[]' >values
}

gradient() {
    run-backward -c start.h5 "${@:2}" traces.h5 -o gradients.h5
    dataset gradients.h5 "grads/$1" >values
}

# The whole process's, in millions of floats.
peak_memory() {
    "$PYTHON" -c 'import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 4096)' run-forward -j 1 -c start.h5 --summary traces.h5
}

@test "a lookup in a reshaped parameter has the same gradient in any batch" {
    model '{"i": 2}' '{"i": 1}' <<'END'
param w[4, 3]
cell f(i: int) { return sum(reshape(w, [6, 2])[i]) }
def main(e) { loss f(e.i) }
END
    for batch in 1 2; do
        gradient w -b $batch
        assert_close 0 values 0 0 1 1 1 1 0 0 0 0 0 0
    done
}

@test "a million terms add up to within 1e-5, however they are summed" {
    model '{"n": 1000000}' <<'END'
param tenth[2] = constant(0.1)
param wide[2, 100000] = constant(0.1)
cell sums[n](zero: int[n]) {
    x = zeros(n, 2) + tenth
    return (mean(x, 0), mean(x), segment_mean(x, zero, 1), segment_sum(reshape(tenth, 1, 2)[zero], zero, 1) / n,
            x[:, 0] @ ones(n) / n, cumsum(x, 0)[-1] / n)
}
cell fixed() { return dot(wide[0], wide[1]) / 10000, wide @ ones(100000) / 100000 }
def main(e) {
    for sum in sums([0] * e.n) { output free = mean(sum) * 10 }
    for sum in fixed() { output free = mean(sum) * 10 }
    output free = mean(mean([tenth * 1] * e.n)) * 10
}
END
    outputs
    assert_close 1e-5 values 1 1 1 1 1 1 1 1 1
}

@test "so do the gradients of many rows" {
    model '{"n": 200000}' <<'END'
param table[2, 2] = ones
param b[2] = ones
param w[2, 2] = ones
cell f[n](zero: int[n]) { return sum((table[zero] + b + ones(n, 2) @ w.T) * 0.1) / n * 10 }
def main(e) { loss f([0] * e.n) }
END
    gradient b
    assert_close 1e-5 values 1 1
    dataset gradients.h5 grads/w >values
    assert_close 1e-5 values 1 1 1 1
    dataset gradients.h5 grads/table >values
    assert_close 1e-5 values 1 1
}

@test "so do those of fixed sizes, and of many batches" {
    model 0.1 <<'END'
const N = 200000
param w[4] = ones
cell f(k: []) {
    x = ones(N, 4) * k
    return (ones(N) / N) @ (x * w), (sum(x @ w) + sum(x * w)) / N
}
def main(e) { means, total = f(e); output y = means * 10; loss total * 5 }
END
    outputs
    assert_close 1e-5 values 1 1 1 1
    gradient w
    assert_close 1e-5 values 1 1 1 1
    model $(seq 20000) <<<'param w[]; def main(e) { loss w * 0.1 }'
    gradient w -b 1
    assert_close 1e-5 values 2000
}

@test "a row that nothing reads spoils no gradient" {
    model '{"x": [[1], [0], [2]], "i": [0, 2, 2]}' <<'END'
param w[1, 2] = ones
cell f[n, e](x: [n, 1], i: int[e]) { return sum(segment_sum((1 / x)[i] @ w, i, n)) }
def main(e) { loss f(e.x, e.i) }
END
    gradient w
    assert_close 0 values 2 2
}

@test "a softmax of any length gives a geometric series its shares, and keeps a NaN to its own row" {
    model '{"n": '{1,3,4,5,8,9,15,16,17,33,64,2049,2100}'}' <<'END'
cell shares[n](places: int[n], slopes: [6, 1]) {
    ratios = exp(-slopes)
    wanted = exp(-slopes * places) * (1 - ratios) / (1 - exp(-slopes * n))
    return max(abs(softmax(90 - slopes * places) - wanted), -1), softmax(where(places < n - 1, slopes, inf * (slopes - 2)))
}
def main(e) {
    gaps, spoiled = shares(range(e.n), [[0.25], [0.5], [1], [2], [1.5], [0.125]])
    output gap = max(gaps)
    output nans = [sum(row != row) / e.n for row in spoiled] if e.n > 1 else [0, 0, 0, 1, 0, 0]
}
END
    for isa in $(instruction_sets traces.h5); do
        PLEAT_ISA=$isa run-forward -c start.h5 --json traces.h5 >results
        jq -es 'length == 13 and all(.outputs | .gap[0] < 1e-6 and .nans[0] == [0, 0, 0, 1, 0, 0])' results
    done
}

@test "attention stores no n x n scores, however it is spelled" {
    [[ ! ${PLEAT_SANITIZED:-} ]] || skip "the sanitizer's own memory hides it"
    model '{"n": 4000}' <<'END'
param w[4, 4]
cell attend[n](places: int[n]) {
    x = sin(reshape(places, n, 1) + w[0])
    heads = transpose(reshape(x, n, 2, 2), 1, 0, 2)
    earlier = reshape(places, n, 1) >= reshape(places, 1, n)
    masked = softmax(where(earlier, heads @ transpose(heads, 0, 2, 1), -inf)) @ heads
    near = softmax(where(abs(places[:, null] - places) < 8, heads @ transpose(heads, 0, 2, 1), -inf)) @ heads
    bias = transpose(w[:, :2][clip(places[:, null] - places, -1, 2) + 1], 2, 0, 1)
    near += softmax(heads @ transpose(heads, 0, 2, 1) + bias) @ heads
    weights = exp(x @ x.T)
    return sum(masked) + sum(near) + sum((weights @ (x @ w)) / sum(weights, -1, keepdims=true))
}
def main(e) { metric m = attend(range(e.n)) }
END
    (($(peak_memory) < 8)) # half of one n x n
}

@test "in inference a layer's memory is used again once the next has run" {
    [[ ! ${PLEAT_SANITIZED:-} ]] || skip "the sanitizer's own memory hides it"
    model '{"n": 4000}' <<'END'
param w[256] = ones
cell start[n](places: int[n]) { return reshape(places, n, 1) * w }
cell layer[n](x: [n, 256]) { return x + w }
def main(e) {
    x = start(range(e.n))
    for _ in range(32) { x = layer(x) }
    output corner = sum(x[:, 0]) / e.n
}
END
    (($(peak_memory) < 12)) # of 33 layers of a million
    outputs
    assert_close 1e-6 values 2031.5
}

@test "what a truncation carries outlives the memory that is used again" {
    model 1 2 3 4 <<'END'
param w[1024] = ones
cell step(h: [1024]) { return h + w }
def main(x) {
    early = step(w * x)
    late = early
    for _ in range(100) { late = step(late) }
    early, late = truncate(early, late)
    output y = [early[0], late[0]]
}
END
    outputs
    assert_close 0 values 2 102 3 103 4 104 5 105
}

@test "a NaN from the input is output as a number" {
    echo 'def main(x) { output x = x }' >m.pleat
    printf '%s\n' 1.5 NaN | parse-to-trace -m m.pleat -f jsonl -o traces.h5
    checkpoint init traces.h5 -o start.h5
    run-forward -c start.h5 --json traces.h5 | grep -F '"x":[null]'
    run-forward -c start.h5 traces.h5 -o results.h5
    h5dump -H -d /outputs/x/values results.h5 | grep H5T_IEEE_F32
}
