#!/usr/bin/env bats
# A large batch of a small model runs in slices.
load common
load trees

# Example i has the numbers 0 to i % 40 - 1, so some make no call. `at` picks a row of a table of 40.
start_sums() {
    cat >sums.pleat <<'EOF'
input jsonl
param w[64] = constant(2)
param table[40, 64] = constant(1)
cell term(x: [1], at: [1]) { return sum(w * x + table[int(sum(at))]) }
def main(example) {
    output id = example.id
    for x in example.xs {
        loss term([x], [x + example.shift])
    }
}
EOF
    jq -nc --argjson bad "${1:-[]}" \
        'range(2000) | {id: ., xs: [range(. % 40)], shift: (if IN($bad[]) then 40 else 0 end)}' >sums.jsonl
    parse-to-trace -m sums.pleat sums.jsonl -o sums.h5
    checkpoint init sums.h5 -o start.h5
}

@test "every example of a sliced batch has its own results, and adds its own gradients" {
    start_sums
    for threads in 1 3; do
        run-forward -c start.h5 -b 2000 -j "$threads" --json sums.h5 |
            jq -se 'length == 2000 and all((.id % 40) as $n | .outputs.id == [.id] and .loss == 64 * $n * $n)'
        run-backward -c start.h5 -b 2000 -j "$threads" sums.h5 -o gradients.h5
        # x is in 50 * (39 - x) examples.
        assert_close 0 <(dataset gradients.h5 grads/w | tr ' ' '\n' | uniq) "$(jq -n '[range(40) | . * 50 * (39 - .)] | add')"
        assert_close 0 <(dataset gradients.h5 grads/table | tr ' ' '\n' | uniq) "$(seq 1950 -50 50)"
    done
}

@test "the first failure in a sliced batch is the one told" {
    start_sums '[701, 1999]'
    assert_fails 1 "sums.jsonl:702: " run-backward -c start.h5 -b 2000 -j 3 sums.h5 -o gradients.h5
    [[ ! -e gradients.h5 ]]
}

@test "slices keep the bits of any number of threads and of the pipeline, and the gradients of small batches" {
    random_trees 2 400 | parse-to-trace -m treelstm -D H=11 -D E=7 -D DROPOUT=0.2 -o trees.h5
    checkpoint init --seed 1 trees.h5 -o start.h5
    step() { checkpoint apply -c start.h5 --optimizer sgd --lr 1 -o "$1"; }
    schedule -b 400 trees.h5 | run-backward -c start.h5 -j 1 | step piped.h5
    run-backward -c start.h5 -b 4 trees.h5 | step whole.h5
    checkpoint diff --tolerance 1e-5 whole.h5 piped.h5
    profile -c start.h5 -b 400 --json trees.h5 | jq -e '.batches == 1 and .slices > 1'
    for threads in 1 2 5; do
        train -q -c start.h5 -b 400 -j "$threads" --no-shuffle --optimizer sgd --lr 1 trees.h5 -o trained.h5
        checkpoint diff piped.h5 trained.h5
    done
}

@test "threads that are left over share the steps of two slices, and change no bit" {
    cat >chain.pleat <<'EOF'
input jsonl
param w[256, 256]
cell move(h: [256], x: []) { return tanh(w @ h + x) }
def main(xs) {
    h = zeros(256)
    for x in xs { h = move(h, x) }
    loss sum(h * h)
}
EOF
    jq -nc 'range(128) as $i | [range(6) | $i / 256 + . + 0.25]' | parse-to-trace -m chain.pleat -o chains.h5
    checkpoint init chains.h5 -o start.h5
    profile -c start.h5 -b 64 --json chains.h5 | jq -e '.slices == 2 * .batches'
    for threads in 1 2 3 4 7; do
        train -q -c start.h5 -b 64 -j "$threads" chains.h5 -o "$threads.h5"
        checkpoint diff 1.h5 "$threads.h5"
    done
}

@test "a model that pauses, or truncates, runs in slices with the same results and steps" {
    cat >walk.pleat <<'EOF'
input jsonl
const CUT = 0
param w[8, 8] = normal(0.5)
cell move(h: [8], x: []) { return dropout(tanh(w @ h + x), 0.1) }
def main(xs) {
    h = [0, 0, 0, 0, 0, 0, 0, 0]
    for x in xs {
        h = move(h, x)
        if h[0] > 0 { h = move(h, -x) }
        loss sum(h * h)
        if CUT and x > 0.5 { h = truncate(h) }
    }
    output last = "after " + str(len(xs))
}
EOF
    jq -nc 'range(40) | . as $i | [range(1 + $i % 7) | . + $i | sin]' >xs.jsonl
    for cut in 0 1; do
        parse-to-trace -m walk.pleat -D CUT=$cut xs.jsonl -o xs.h5
        checkpoint init xs.h5 -o start.h5
        profile -c start.h5 --json xs.h5 | jq -e '.batches == 1 and .slices == 2'
        train=(train -q -c start.h5 --optimizer sgd --lr 0.1 --no-shuffle)
        "${train[@]}" -j 1 xs.h5 -o one.h5
        "${train[@]}" -j 3 xs.h5 -o three.h5
        checkpoint diff one.h5 three.h5
        schedule --policy none xs.h5 | "${train[@]}" -o whole.h5
        checkpoint diff --tolerance 1e-5 one.h5 whole.h5
        parse-to-trace xs.h5 xs.h5 xs.h5 xs.h5 -o more.h5
        run-forward -c start.h5 -b 160 -j 2 --json more.h5 | cmp - <(run-forward -c start.h5 -b 1 -j 1 --json more.h5)
    done
}

@test "--upstream and --input-grads reach every slice" {
    start_sums
    sed -i 's/loss term/output y = term/' sums.pleat
    parse-to-trace -m sums.pleat sums.jsonl -o sums.h5
    checkpoint init sums.h5 -o start.h5
    in_h5 up.h5 'counts = np.arange(2000) % 40
f["outputs/y/offsets"] = np.concatenate([[0], counts.cumsum()])
f["outputs/y/values"] = np.repeat(np.arange(2000) % 3, counts).astype("f")'
    run-backward -c start.h5 -b 2000 -j 3 --upstream up.h5 --input-grads sums.h5 -o gradients.h5
    in_h5 gradients.h5 'wanted = np.repeat(np.arange(2000) % 3, np.arange(2000) % 40) * 128
assert (f["input_grads/xs"][:].ravel() == wanted).all()'
}

@test "a batch that is too large for memory takes the same step in parts" {
    [[ ! ${PLEAT_SANITIZED:-} ]] || skip "what a failed allocation cuts off is not freed"
    cat >wide.pleat <<'EOF'
input jsonl
param w[200000] = constant(0.5)
cell grow(h: [200000], x: []) { return tanh(w * h + x) }
def main(x) {
    h = w
    for i in range(12) { h = grow(h, x) }
    loss mean(h)
}
EOF
    seq 0.1 0.1 0.8 | parse-to-trace -m wide.pleat -o xs.h5
    checkpoint init xs.h5 -o start.h5
    train=(train -q -c start.h5 -j 1 --optimizer sgd --lr 1000 xs.h5)
    "${train[@]}" -o whole.h5
    PLEAT_MEMORY_MB=100 "${train[@]}" -o parts.h5
    checkpoint diff --tolerance 1e-5 whole.h5 parts.h5
    run ! checkpoint diff --tolerance 1e-5 start.h5 parts.h5
    PLEAT_MEMORY_MB=100 assert_fails 1 "out of memory" run-backward -c start.h5 --input-grads xs.h5 -o gradients.h5
}
