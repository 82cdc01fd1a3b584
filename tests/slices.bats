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
