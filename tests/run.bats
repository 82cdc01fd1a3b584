#!/usr/bin/env bats
# run-forward and run-backward.
load common
load trees

# y = w x with w = 2, and the loss (y - target)^2 for each x.
start_line() {
    cat >line.pleat <<'EOF'
input jsonl
param w[1] = constant(2)
cell scale(x: [1]) { return w * x }
def main(example) {
    for x in example.xs {
        y = scale(x)
        output y = y
        loss sum((y - example.target) * (y - example.target))
        metric size = sum(y)
    }
}
EOF
    printf '%s\n' '{"xs": [[1], [3]], "target": [1]}' '{"xs": [], "target": [5]}' '{"xs": [[-1]], "target": [0]}' |
        parse-to-trace -m line.pleat -o line.h5
    checkpoint init line.h5 -o start.h5
}

@test "results have each example's loss, metrics and rows, as JSON, as a summary and as HDF5" {
    start_line
    run-forward -c start.h5 --json line.h5 >lines
    diff lines - <<'EOF'
{"id":0,"loss":26,"metrics":{"size":4},"outputs":{"y":[[2],[6]]}}
{"id":1,"loss":0,"metrics":{},"outputs":{"y":[]}}
{"id":2,"loss":4,"metrics":{"size":-2},"outputs":{"y":[[-2]]}}
EOF
    [[ $(run-forward -c start.h5 --summary line.h5) == '{"examples":3,"loss":10,"metrics":{"size":2}}' ]]
    schedule -b 2 line.h5 | run-forward -c start.h5 >results.h5
    assert_close 0 <(dataset results.h5 ids) 0 1 2
    assert_close 0 <(dataset results.h5 loss) 26 0 4
    assert_close 0 <(dataset results.h5 metrics/size) 8 2 0 0 -2 1
    assert_close 0 <(dataset results.h5 outputs/y/values) 2 6 -2
    assert_close 0 <(dataset results.h5 outputs/y/offsets) 0 2 2 3
}

@test "gradients are summed over batches, and input gradients are in input order with zeros where unused" {
    start_line
    # dw = sum of 2 (y - target) x = 2 + 30 + 4; dx = 2 (y - target) w; dtarget = -sum of 2 (y - target).
    schedule -b 1 --shuffle --seed 3 line.h5 | run-backward -c start.h5 --input-grads -o grads.h5
    assert_close 0 <(dataset grads.h5 grads/w) 36
    assert_close 0 <(dataset grads.h5 input_grads/xs) 4 20 -8
    assert_close 0 <(dataset grads.h5 input_grads/target) -12 0 4
    run-forward -c start.h5 --tape line.h5 | run-backward -c start.h5 --input-grads -o taped.h5
    assert_close 0 <(dataset taped.h5 input_grads/xs) 4 20 -8
}

@test "an upstream gradient adds to the model's own, and must fit the outputs" {
    start_line
    run-forward -c start.h5 line.h5 -o up.h5
    # With each y as its own gradient, the outside loss gives the sum of y x = 2 + 18 + 2.
    schedule --shuffle line.h5 | run-backward -c start.h5 --upstream up.h5 -o grads.h5
    assert_close 0 <(dataset grads.h5 grads/w) 58
    run-backward -c start.h5 --upstream up.h5 --no-loss --check line.h5 -o grads.h5
    assert_close 0 <(dataset grads.h5 grads/w) 22
    in_h5 up.h5 'f["outputs/y/offsets"][1] = 1'
    assert_fails 1 "/outputs/y has 1 rows for example 0, and the model gives 2" \
        run-backward -c start.h5 --upstream up.h5 line.h5 -o wrong.h5
    [[ ! -e wrong.h5 ]]
}

@test "no examples give empty results" {
    start_line
    parse-to-trace -m line.pleat -o none.h5 </dev/null
    [[ -z $(run-forward -c start.h5 --json none.h5) ]]
    run-forward -c start.h5 none.h5 -o results.h5
    assert_close 0 <(dataset results.h5 outputs/y/offsets) 0
}

@test "an example's result is the same bits for any batch, policy and number of threads" {
    start_treelstm 150 -D DROPOUT=0.2
    for mode in --eval ""; do
        schedule -b 1 --policy none trees.h5 | run-forward -c start.h5 -j 1 --tape ${mode:+"$mode"} --json >expected
        for how in "7 default 1" "150 default 3" "32 depth 2" "32 agenda 2"; do
            read -r batch policy threads <<<"$how"
            schedule -b "$batch" --policy "$policy" trees.h5 |
                run-forward -c start.h5 -j "$threads" --tape ${mode:+"$mode"} --json | cmp - expected
        done
    done
}

@test "batched gradients are those of one call at a time, and the same bits on any number of threads" {
    start_treelstm 100
    step() { checkpoint apply -c start.h5 --optimizer sgd --lr 1 -o "$1"; }
    schedule -b 1 --policy none trees.h5 | run-backward -c start.h5 | step alone.h5
    run-backward -c start.h5 -b 100 -j 1 trees.h5 | step one.h5
    run-backward -c start.h5 -b 100 -j 3 trees.h5 | step three.h5
    checkpoint diff --tolerance 1e-5 alone.h5 one.h5
    checkpoint diff one.h5 three.h5
}

@test "every instruction set that this processor has passes the gradient check" {
    start_treelstm 5 -D DROPOUT=0.2
    for isa in $(instruction_sets trees.h5); do
        PLEAT_ISA=$isa run-backward -c start.h5 --check trees.h5 -o grads.h5 2>verdict
        grep -q "agree with finite differences on 5 of 5" verdict
    done
}

@test "bf16 stays near float32 and ignores the batch, or is refused" {
    start_treelstm 30
    PLEAT_ISA=sse2 run -1 run-forward -c start.h5 --precision bf16 --json trees.h5
    if ! grep -qw avx512_bf16 /proc/cpuinfo; then
        assert_fails 1 "AVX-512 BF16" run-forward -c start.h5 --precision bf16 --json trees.h5
        return
    fi
    cmp <(run-forward -c start.h5 --precision bf16 -b 1 --json trees.h5) <(run-forward -c start.h5 --precision bf16 --json trees.h5)
    train -q -c start.h5 --optimizer sgd --lr 1 trees.h5 -o full.h5
    run-forward -c start.h5 --precision bf16 --tape trees.h5 | run-backward -c start.h5 |
        checkpoint apply -c start.h5 --optimizer sgd --lr 1 -o half.h5
    checkpoint diff --tolerance 1e-2 full.h5 half.h5
    run ! checkpoint diff --tolerance 1e-6 full.h5 half.h5
}

@test "a tape replays its draws, and only with its own weights, mode and seed" {
    start_treelstm 20 -D DROPOUT=0.5
    run-forward -c start.h5 --tape --seed 7 trees.h5 -o tape.h5
    run-backward -c start.h5 tape.h5 -o replayed.h5
    run-backward -c start.h5 --seed 7 trees.h5 -o direct.h5
    run-backward -c start.h5 --seed 8 trees.h5 -o other.h5
    cmp replayed.h5 direct.h5
    h5diff tape.h5 replayed.h5 /loss
    run ! h5diff -q other.h5 replayed.h5 /loss
    checkpoint init --seed 2 trees.h5 -o second.h5
    assert_fails 1 "other weights" run-backward -c second.h5 tape.h5
    assert_fails 1 "made with seed 7" run-backward -c start.h5 --seed 8 tape.h5
    assert_fails 1 "made in training mode" run-backward -c start.h5 --eval tape.h5
}

@test "the check names the parameter and the one grad clause that is wrong" {
    cat >rules.pleat <<'EOF'
input jsonl
param a[3] = normal(1)
param b[3] = normal(1)
cell square(x: [3]) { return x * x } grad(d) { return 2 * x * d }
cell cube(x: [3]) { return x * x * x } grad(d) { return 2 * x * x * d }
def main(example) { loss sum(square(a) + cube(b)) }
EOF
    echo 0 | parse-to-trace -m rules.pleat -o traces.h5
    checkpoint init traces.h5 -o start.h5
    run -1 run-backward -c start.h5 --check traces.h5 -o grads.h5
    [[ $output == *"differences: b (by"*"rules.pleat:5: the grad clause of cube is not"* ]]
    [[ $output != *square* && $output != *" a (by"* && ! -e grads.h5 ]]
}

start_index() {
    cat >index.pleat <<'EOF'
input jsonl
param table[2, 3]
cell look(x: [3]) { return table[argmax(x)] }
def main(example) { output row = look(example) }
EOF
    printf '[1, 0, 0]\n[0, 0, 1]\n' >in.jsonl
    parse-to-trace -m index.pleat in.jsonl -o traces.h5
    checkpoint init traces.h5 -o start.h5
}

@test "a computed index that is out of range names the example and the model's line" {
    start_index
    assert_fails 1 "in.jsonl:2: index.pleat:3:" run-forward -c start.h5 traces.h5 -o results.h5
    assert_fails 1 "the index 2 is out of range" run-forward -c start.h5 traces.h5 -o results.h5
    [[ ! -e results.h5 ]]
}

@test "rows of different shapes go to JSON and through a tape, and are refused in HDF5" {
    printf '%s\n' 'input jsonl' 'param w[] = constant(3)' 'def main(xs) { output y = w * xs; loss sum(w * xs) }' >uneven.pleat
    printf '[1, 2]\n[4]\n' | parse-to-trace -m uneven.pleat -o traces.h5
    checkpoint init traces.h5 -o start.h5
    assert_close 0 <(run-forward -c start.h5 --json traces.h5 | jq '.outputs.y[][]') 3 6 12
    run-forward -c start.h5 --tape traces.h5 | run-backward -c start.h5 -o grads.h5
    assert_close 0 <(dataset grads.h5 grads/w) 7
    assert_fails 1 "the output y has rows of [2] and of [1]" run-forward -c start.h5 traces.h5 -o results.h5
}

@test "another model's checkpoint, the wrong kind of file and a failed stage are errors without output" {
    start_treelstm 3
    random_trees 1 3 | parse-to-trace -m treelstm -D H=5 -D E=19 -o small.h5
    assert_fails 1 "H" run-forward -c start.h5 small.h5 -o results.h5
    assert_fails 1 "checkpoint" run-forward -c start.h5 start.h5 -o results.h5
    assert_fails 1 "traces" run-backward -c trees.h5 trees.h5 -o results.h5
    run -1 bash -c 'echo "(1 (2 a)" | parse-to-trace -c start.h5 | schedule | run-forward -c start.h5 -o results.h5'
    [[ ! -e results.h5 ]]
    assert_fails 2 "give the checkpoint" run-forward trees.h5
    assert_fails 2 "--device takes" run-forward -c start.h5 --device gpu trees.h5
}

@test "without a driver, --device cuda fails in one line that names it" {
    ! /sbin/ldconfig -p | grep -q libcuda.so.1 || skip "the driver is installed"
    start_treelstm 1
    run -1 run-forward -c start.h5 --device cuda --json trees.h5
    [[ ${#lines[@]} == 1 && $output == *libcuda.so.1* ]]
}

@test "with -b 1 a pipeline answers each line before it reads the next" {
    start_treelstm 3
    coproc { parse-to-trace -c start.h5 | schedule -b 1 | run-forward -c start.h5 -j 3 --json; } 3>&-
    local pid=$COPROC_PID input=${COPROC[1]} answer
    for id in {0..5}; do
        echo "(1 (2 w1) (3 w2))" >&"$input"
        read -r -t 60 answer <&"${COPROC[0]}"
        [[ $(jq .id <<<"$answer") == "$id" ]]
    done
    exec {input}>&-
    wait "$pid"
}

@test "a failure in one thread is told while the others wait for more input" {
    start_index
    coproc { parse-to-trace -c start.h5 | schedule -b 1 | run-forward -c start.h5 -j 3 --json 2>&1; } 3>&-
    local pid=$COPROC_PID input=${COPROC[1]} answer
    for example in "[1, 0, "{0,0,0,0,2}"]"; do
        echo "$example" >&"$input"
        read -r -t 60 answer <&"${COPROC[0]}"
    done
    [[ $answer == *"the index 2 is out of range"* ]]
    exec {input}>&-
    wait "$pid" || true
}

@test "a tree 100,000 deep runs forward and backward" {
    awk 'BEGIN { for (i = 0; i < 100000; i++) printf "(1 (2 a) "; printf "(3 b)"; for (; i--;) printf ")"; print "" }' |
        parse-to-trace -m treelstm -D H=4 -D E=3 -o deep.h5
    checkpoint init deep.h5 -o start.h5
    [[ $(run-forward -c start.h5 --json deep.h5 | jq '.outputs.logits | length') == 200001 ]]
    train -q -c start.h5 --optimizer adam deep.h5 -o model.h5
    run ! checkpoint diff start.h5 model.h5
}
