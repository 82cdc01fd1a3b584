#!/usr/bin/env bats
# What a checkpoint carries from one run of train to the next, and runs that could learn nothing.
load common

# start_with LOSS X...: a model of one weight, which starts at 0.
start_with() {
    printf 'input jsonl\nparam w[] = zeros\ndef main(x) { loss %s }\n' "$1" >model.pleat
    printf '%s\n' "${@:2}" | parse-to-trace -m model.pleat -o train.h5
    checkpoint init train.h5 -o start.h5
}

weight_is() {
    assert_close 1e-6 <(dataset "$1" params/w) "$2"
}

# With these, each step halves the distance from w to x.
halving=(-q --optimizer sgd --lr 0.25)

@test "stopped at random steps, a run leaves the weights, log and best checkpoint of an unbroken one" {
    "$PYTHON" "$ROOT/tests/resume.py" 0 "${PLEAT_SEEDS:-6}"
}

@test "a best score counts only for the data and the weights that made it" {
    start_with '(w - x) ** 2' 8
    echo 4 | parse-to-trace -c start.h5 -o near.h5
    echo 100 | parse-to-trace -c start.h5 -o far.h5
    train "${halving[@]}" -c start.h5 --valid near.h5 --best best.h5 train.h5 -o one.h5
    local next=(-q --epochs 3 --patience 1 train.h5 -o next.h5)

    # The same examples from another file: the score of 0 holds, and the file stays.
    echo 4 >again.jsonl
    parse-to-trace -c start.h5 again.jsonl -o again.h5
    train -c one.h5 --valid again.h5 --best best.h5 "${next[@]}"
    weight_is best.h5 4
    weight_is next.h5 6
    # A new file gets the best of its own run.
    train -c one.h5 --valid near.h5 --best new.h5 "${next[@]}"
    weight_is new.h5 6

    train -c one.h5 --valid far.h5 --best best.h5 "${next[@]}"
    weight_is best.h5 7.5
    checkpoint import -c one.h5 start.h5 -o reset.h5
    checkpoint average reset.h5 reset.h5 reset.h5 one.h5 -o changed.h5
    train -c changed.h5 --valid near.h5 --best best.h5 "${next[@]}"
    weight_is best.h5 4.5
}

@test "data that only chooses other cells is other data" {
    printf '%s\n' 'input jsonl' 'param w[] = ones' 'cell f(x: []) { return x * w }' 'cell g(x: []) { return x * w + 1 }' \
        'def main(e) { h = g(f(1)); loss f(h) if e else g(h) }' >choice.pleat
    echo true | parse-to-trace -m choice.pleat -o f.h5
    echo false | parse-to-trace -m choice.pleat -o g.h5
    checkpoint init f.h5 -o start.h5
    local slowly=(-q --optimizer sgd --lr 0.001 --best best.h5 f.h5)
    train "${slowly[@]}" -c start.h5 --valid f.h5 -o one.h5
    # The loss on g.h5 is higher by 1, but it is the first score on that data.
    train "${slowly[@]}" -c one.h5 --valid g.h5 -o two.h5
    checkpoint diff best.h5 two.h5
}

@test "a run that patience ended has its patience again" {
    start_with '(w - x) ** 2' 8
    echo 4 | parse-to-trace -c start.h5 -o valid.h5
    for from in start.h5 m.h5; do
        train "${halving[@]}" -c "$from" --epochs 9 --valid valid.h5 --patience 2 --log log train.h5 -o m.h5
    done
    [[ $(jq -sc 'map(.epoch)' log) == '[1,2,3,4,5]' ]]
}

@test "a finished schedule that is given again starts anew" {
    start_with '(w - x) ** 2' 8
    for from in start.h5 m.h5; do
        train "${halving[@]:1}" -c "$from" --epochs 2 --schedule linear:2epochs --log log train.h5 -o m.h5 2>lines
    done
    assert_close 0 <(jq .lr log) 0.25 0.125 0.25 0.125
    grep -q '^epoch 4 (.* s, lr 0.125): loss' lines
    assert_fails 1 "schedule has brought the rate to almost 0" train -c m.h5 train.h5 -o next.h5
    train "${halving[@]:1}" -c start.h5 --epochs 3 --schedule step:1epochs:0.001 train.h5 -o m.h5
    assert_fails 1 "schedule has brought the rate to almost 0" train -c m.h5 train.h5 -o next.h5
    train -c m.h5 --schedule step:1epochs:0.001 --log again train.h5 -o m.h5
    assert_close 0 <(jq .lr again) 0.25
}

@test "a run that could change no weight is an error that says why" {
    start_with '(w - x) ** 2' 8
    echo kept >log
    assert_fails 1 "every parameter is frozen" train -c start.h5 --freeze '*' --log log train.h5 -o m.h5
    assert_fails 1 "the rate is 0" train -c start.h5 --param-lr w=0 train.h5 -o m.h5
    run-backward -c start.h5 train.h5 -o gradients.h5
    assert_fails 1 "the rate is 0" checkpoint apply -c start.h5 --lr 0 gradients.h5 -o m.h5
    for loss in '(float(w * x) - 1) ** 2' 'stop_gradient(w) - x' '(w > x) + floor(w)' 'x' 'w * w * x'; do
        start_with "$loss" 8
        assert_fails 1 "no weight could change: the loss has no gradient" train -c start.h5 --epochs 1000000 train.h5 -o m.h5
    done
    [[ ! -e m.h5 && ! -e m.h5.last-good && $(<log) == kept ]]
}

@test "plans give their batches, unless -b does" {
    start_with '(w - x) ** 2' {1..25}
    steps_of() { train -q -c start.h5 "$@" | checkpoint info --json | jq .steps; }
    [[ $(schedule -b 10 train.h5 | steps_of) == 3 ]]
    [[ $(schedule --max-calls 5 train.h5 | steps_of) == 5 ]]
    [[ $(schedule -b 10 train.h5 | steps_of -b 4) == 7 ]]
}

@test "reports and validation come every so many steps, and count for patience" {
    start_with '(w - x) ** 2' 8 8 8 8 8 8 8 8
    echo 6 | parse-to-trace -c start.h5 -o valid.h5
    # w goes 4, 6, 7, 7.5, ..., from losses of 64, 16, 4, 1, ...
    train "${halving[@]}" -b 1 -c start.h5 --log-every 3 --valid valid.h5 --valid-every 2 --patience 1 --best best.h5 \
        --log log train.h5 -o m.h5
    [[ $(jq -sc 'map([.steps, .progress, .loss, .valid.loss])' log) == '[[2,0.25,40,0],[3,0.375,4,null],[4,0.5,1,2.25]]' ]]
    weight_is best.h5 6
    weight_is m.h5 7.5
}

@test "a line gives the share of lookups that were unknown" {
    printf 'input jsonl\nvocab v min 2\nparam e[v] = ones\ncell f(s: v) { return e[s] }\ndef main(s) { loss f(s) }\n' >v.pleat
    printf '"%s"\n' a a a b | parse-to-trace -m v.pleat -o train.h5
    checkpoint init train.h5 | train -c - -b 3 --log log train.h5 -o m.h5 2>lines
    grep -q ', 25% unknown$' lines
    jq -e '.unknown_rate == 0.25' log
}

@test "--skip-bad leaves out the examples that fail as they run, and steps on the mean of the others" {
    start_with '(w - [8, 1e30][int(w * 0 + x)]) ** 2' 0 1 2 0
    assert_fails 1 ":3" train -c start.h5 train.h5 -o m.h5
    train "${halving[@]}" -c start.h5 --skip-bad --valid train.h5 --log log train.h5 -o m.h5 2>notes
    weight_is m.h5 4
    grep -q 'skipped.*:2: the loss is not finite' notes
    jq -e '.examples == 2 and .skipped == 2 and .loss == 64 and .valid.skipped == 2 and .valid.loss == 16' log
}

@test "between truncations, a bad example stays left out, and another model starts the epoch again" {
    cat >model.pleat <<'END'
input jsonl
const EVERY = 1
param w[] = zeros
def main(xs) {
    h = 0
    for i, x in enumerate(xs) {
        if i and i % EVERY == 0 { h = truncate(h) }
        h += w * sqrt(x + 0 * w)
        loss (h - 1) ** 2
    }
}
END
    printf '%s\n' '[1, 1, 1, 1]' '[-1]' '[-1, 1]' | parse-to-trace -m model.pleat -o train.h5
    checkpoint init train.h5 -o start.h5
    echo '[9]' | parse-to-trace -c start.h5 -o valid.h5
    local run=(train -q --skip-bad --optimizer sgd --lr 0.15 --valid valid.h5 --valid-every 1 train.h5)
    "${run[@]}" -c start.h5 --best stopped.h5 -o whole.h5
    [[ $(dataset stopped.h5 counters/steps) == 1 ]]
    "${run[@]}" -c stopped.h5 -o resumed.h5
    checkpoint diff whole.h5 resumed.h5

    rm stopped.h5
    echo '[1, 1, 1, 1]' | parse-to-trace -c start.h5 -o train.h5
    "${run[@]}" -c start.h5 --best stopped.h5 -o whole.h5
    checkpoint remodel -c stopped.h5 -D EVERY=2 -o other.h5
    echo '[1, 1, 1, 1]' | parse-to-trace -c other.h5 | train -q -c other.h5 -o resumed.h5
    [[ $(dataset resumed.h5 counters/steps) == 3 ]]
}
