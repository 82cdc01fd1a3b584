#!/usr/bin/env bats
# train.
load common
load trees

# The loss is (w - x)^2 / divisor, from w = 0.
start_mean() {
    cat >mean.pleat <<'EOF'
input jsonl
param w[] = zeros
def main(example) {
    loss (w - example.x) * (w - example.x) / example.divisor
    metric w = w + 0 * example.x
}
EOF
    printf '{"x": %s, "divisor": %s}\n' "$@" | parse-to-trace -m mean.pleat -o train.h5
    checkpoint init train.h5 -o start.h5
}

# stop_after_a_save SIGNAL OPTION...: starts a long run into stopped.h5, and signals it once it has saved.
stop_after_a_save() {
    train -q -c start.h5 --epochs 1000000 --save-every 3 "${@:2}" -o stopped.h5 2>stopped.log 3>&- &
    local pid=$! status=0
    until [[ -e stopped.h5 ]]; do sleep 0.01; done
    kill "-$1" "$pid"
    wait "$pid" || status=$?
    ((status == 128 + $(kill -l "$1")))
}

# resumes_exactly TRACES OPTION...: finishing the stopped epoch gives what an unbroken run does.
resumes_exactly() {
    train -q -c stopped.h5 "$1" -o resumed.h5
    train -q -c start.h5 --epochs "$(checkpoint info --json resumed.h5 | jq .epochs)" "$@" -o unbroken.h5
    checkpoint diff unbroken.h5 resumed.h5
}

@test "a step uses the mean gradient of its batch" {
    start_mean 1 1 3 1 8 1
    # The first batch gives 0.25 * 2 * mean(1, 3) = 1, and the second 1 + 0.25 * 2 * (8 - 1).
    train -c start.h5 -b 2 --no-shuffle --optimizer sgd --lr 0.25 --log log.jsonl --valid train.h5 train.h5 -o model.h5
    assert_close 1e-6 <(dataset model.h5 params/w) 4.5
    assert_close 1e-6 <(jq '.epoch, .steps, .examples, .lr, .loss, .valid.loss, .valid.metrics.w' log.jsonl) \
        1 2 3 0.25 19.666667 8.916667 4.5
}

@test "train is the pipeline of run-forward, run-backward and apply" {
    start_treelstm 20 -D DROPOUT=0.3
    cp start.h5 piped.h5
    for _ in 1 2; do
        schedule trees.h5 | run-forward -c piped.h5 --tape --seed 4 | run-backward -c piped.h5 |
            checkpoint apply -c piped.h5 --optimizer adam -o piped.h5
    done
    train -q -c start.h5 --epochs 2 --no-shuffle --seed 4 --optimizer adam trees.h5 -o trained.h5
    checkpoint diff piped.h5 trained.h5
}

@test "4 epochs give the same bits as 2 + 2, with Adam, dropout and shuffling" {
    start_treelstm 40 -D DROPOUT=0.3
    local options=(-q -b 7 --optimizer adam --lr 0.01 --seed 5 trees.h5)
    train -c start.h5 --epochs 4 "${options[@]}" -o four.h5
    train -c start.h5 --epochs 2 "${options[@]}" -o two.h5
    train -c two.h5 --epochs 2 "${options[@]}" -o repeated.h5
    train -c two.h5 --epochs 2 -q -j 1 <trees.h5 -o remembered.h5
    cmp four.h5 repeated.h5
    cmp four.h5 remembered.h5
    train -c start.h5 --epochs 4 "${options[@]}" --seed 6 -o other.h5
    run ! checkpoint diff four.h5 other.h5
}

@test "Ctrl-C saves, and a killed run goes on from its last save, both to the same bits" {
    start_treelstm 100 -D DROPOUT=0.3
    for signal in INT KILL; do
        rm -f stopped.h5
        stop_after_a_save "$signal" -b 2 trees.h5
        [[ $signal == KILL ]] || grep -q "interrupted, and saved after step" stopped.log
        resumes_exactly trees.h5 -b 2
    done
}

@test "a run that stops between two truncations of one batch goes on to the same bits" {
    printf '%s\n' 7000 10 5001 | parse-to-trace -m "$ROOT/tests/models/truncating.pleat" -o long.h5
    checkpoint init long.h5 -o start.h5
    stop_after_a_save TERM long.h5
    resumes_exactly long.h5
}

@test "a loss that is not finite names its step, and keeps the last good weights beside an unharmed output" {
    start_mean 2 1 3 0
    echo earlier >model.h5
    assert_fails 1 "step 2: " train -c start.h5 -b 1 --no-shuffle --optimizer sgd --lr 0.25 train.h5 -o model.h5
    [[ $(<model.h5) == earlier ]]
    assert_close 0 <(dataset model.h5.last-good params/w) 1
}

@test "the best epoch is kept, and training stops when patience runs out" {
    start_mean 8 1
    echo '{"x": 6.2, "divisor": 1}' | parse-to-trace -m mean.pleat -o valid.h5
    # w goes 4, 6, 7, 7.5, so the second epoch is the best.
    train -c start.h5 --epochs 9 --optimizer sgd --lr 0.25 --valid valid.h5 --patience 2 --best best.h5 train.h5 -o last.h5
    assert_close 0 <(dataset best.h5 params/w) 6
    assert_close 0 <(dataset last.h5 params/w) 7.5
    train -c start.h5 --epochs 3 --optimizer sgd --lr 0.25 --valid valid.h5 --monitor w --best best.h5 train.h5 -o last.h5
    assert_close 0 <(dataset best.h5 params/w) 7
    assert_fails 1 "no metric 'size'" train -c start.h5 --monitor size train.h5 -o last.h5
}

@test "a frozen parameter stays as it is, and the others train as before" {
    start_treelstm 10
    train -q -c start.h5 --freeze embed --freeze inner_w trees.h5 -o frozen.h5
    train -q -c start.h5 trees.h5 -o free.h5
    h5diff start.h5 frozen.h5 /params/embed
    h5diff start.h5 frozen.h5 /params/inner_w
    h5diff free.h5 frozen.h5 /params/leaf_w
}

@test "data without labels, and an output that cannot be written, are errors" {
    start_treelstm 3
    echo "( w1 w2 )" | parse-to-trace -c start.h5 -f brackets -o bare.h5
    assert_fails 1 "no example gives a loss" train -c start.h5 bare.h5 -o model.h5
    assert_fails 1 "missing/model.h5" train -c start.h5 --epochs 1000000 trees.h5 -o missing/model.h5
    [[ ! -e model.h5 ]]
}

@test "a terminal gets a progress bar and no binary data, and a log gets neither" {
    start_treelstm 4000
    train -c start.h5 trees.h5 -o model.h5 2>log
    [[ $(<log) == "epoch 1 ("*"): loss "* && $(<log) != *$'\r'* ]]
    run ! script -qec "train -c start.h5 trees.h5" /dev/null
    [[ $output == *terminal* ]]
    # The run is held up, so that the bar is due however fast the machine is.
    run script -qec "train -c start.h5 -b 1 trees.h5 -o model.h5 & sleep 0.1; kill -STOP \$!; sleep 0.2; kill -CONT \$!; wait" /dev/null
    [[ $output == *"epoch 1 ["*"%"*"/s  loss "*" left"* ]]
}

@test "the TreeLSTM reaches 45% at the roots of the SST development set" {
    need_shared
    parse-to-trace -m treelstm -D H=150 "$PLEAT_SHARED/data/sst/train.txt.gz" -o train.h5
    parse-to-trace -m treelstm -D H=150 "$PLEAT_SHARED/data/sst/dev.txt.gz" -o dev.h5
    checkpoint init --seed 1 train.h5 -o start.h5
    train -c start.h5 --epochs 2 -b 25 --optimizer adagrad --lr 0.05 --valid dev.h5 train.h5 -o model.h5
    run-forward -c model.h5 --summary dev.h5 | jq -e '.metrics.root_accuracy >= 0.45'
}
