#!/usr/bin/env bats
# Products with matrices that a cell computes, looks up or is given.
load common

start_matrices() {
    cat >model.pleat <<'EOF'
input jsonl
param v[34, 69]
param g[34, 1] = ones
param kinds[5, 69, 21]
param maker[21 * 20, 21]
param wide[3, 400]
cell normed(x: [69]) {
    w = g * v / sqrt(sum(v * v, axis=1, keepdims=true))
    return tanh(w[:21] @ x) + sum(w[21:] @ x)
}
cell typed(h: [21], kind: int) { return tanh(kinds[kind] @ h) }
cell make(h: [21]) { return reshape(maker @ h, 20, 21), tanh(wide) * h[0] }
cell attend(m: [20, 21], h: [21]) { return softmax(m @ h) @ m }
cell askew(m: [20, 21], x: [69]) { return reshape(m, 7, 60) @ x[:60] }
cell spread(m: [3, 400], h: [21]) { return h[:3] @ m }
def main(example) {
    x = typed(ones(21), example[0])
    m, n = make(normed(x))
    loss sum(m * m)
    for kind in example {
        h = attend(m, normed(x))
        x = typed(h, kind)
        output x = x
        loss sum(tanh(askew(m, x))) + mean(tanh(spread(n, h)))
    }
}
EOF
    jq -nc 'range(40) as $i | [range(1 + $i % 13) | (. * $i + $i) % 5]' | parse-to-trace -m model.pleat -o traces.h5
    checkpoint init --seed 1 traces.h5 -o start.h5
}

@test "rows that share a matrix get the bits that they get alone, and the gradients of finite differences" {
    start_matrices
    for PLEAT_ISA in $(instruction_sets traces.h5); do
        export PLEAT_ISA
        run-forward -c start.h5 --json traces.h5 >batched
        schedule -b 1 --policy none traces.h5 | run-forward -c start.h5 --json | cmp - batched
        parse-to-trace --take 4 traces.h5 | run-backward -c start.h5 --check -o /dev/null
    done
}

@test "a matrix's gradient is the same from its factors as from whole outer products" {
    start_matrices
    step() { checkpoint apply -c start.h5 --optimizer sgd --lr 0.01 -o "$1"; }
    run-backward -c start.h5 --input-grads traces.h5 | step whole.h5
    schedule --policy none traces.h5 | run-backward -c start.h5 -j 2 | step alone.h5
    run-backward -c start.h5 -j 2 traces.h5 | step factored.h5
    checkpoint diff --tolerance 2e-6 whole.h5 alone.h5
    checkpoint diff --tolerance 2e-6 whole.h5 factored.h5
}

@test "what a cell writes twice is computed once" {
    cat >gate.pleat <<'EOF'
input jsonl
cell gate(g: [4], a: [4], b: [4]) { return sigmoid(g) * a + (1 - sigmoid(g)) * b }
def main(example) { output y = gate(example, example, example) }
EOF
    echo '[1, 2, 3, 4]' | parse-to-trace -m gate.pleat | inspect --cell gate >listing
    (($(grep -cw sigmoid listing) == 1))
}
