#!/usr/bin/env bats
# Every release must open the files in format-1/, which release 0.1.0 wrote. Never make them again.
# They hold model.pleat and examples.jsonl; the checkpoint has had two epochs of Adam, and the plans and the tape are saved
# streams too. The files named stacking and ints hold those models.
load common

STORED=$ROOT/tests/format-1

@test "stored traces, plans and tapes give NumPy's results and gradients with the stored checkpoint" {
    for input in traces.h5 plans.{h5,stream} tape.{h5,stream}; do
        run-forward -c "$STORED/checkpoint.h5" --json "$STORED/$input" >"$input.jsonl"
        run-backward -c "$STORED/checkpoint.h5" "$STORED/$input" -o "$input.gradients"
        cmp traces.h5.jsonl "$input.jsonl"
        h5diff --delta=1e-4 traces.h5.gradients "$input.gradients" /grads
    done
    "$PYTHON" "$STORED/expected.py" traces.h5.jsonl traces.h5.gradients
}

@test "the stored checkpoint takes new data, and trains on with its optimiser's state" {
    parse-to-trace -c "$STORED/checkpoint.h5" "$STORED/examples.jsonl" | train -c "$STORED/checkpoint.h5" -o new.h5
    train -c "$STORED/checkpoint.h5" "$STORED/traces.h5" -o old.h5
    checkpoint diff new.h5 old.h5
    h5dump -d /counters/epochs old.h5 | grep '(0): 3$'
    h5dump -d /counters/optimizer_steps old.h5 | grep '(0): 6$'
}

@test "a stored tape of a model that pauses, stacks and draws replays the same draws" {
    run-backward -c "$STORED/stacking-checkpoint.h5" --input-grads "$STORED/stacking-tape.h5" -o gradients.h5
    # The loss is linear in w, which is all ones, so the gradient adds up to the loss that the tape holds.
    dataset "$STORED/stacking-tape.h5" loss >taped
    dataset gradients.h5 grads/w | awk '{ for (i = 1; i <= NF; i++) sum += $i; print sum }' >sum
    assert_close 1e-6 sum "$(<taped)"
    dataset gradients.h5 input_grads/x | awk '{ print $1 + 10 * $2 + 100 * $3 }' >sum
    assert_close 1e-6 sum "$(<taped)"
}

@test "a stored step whose calls now differ, as a sum of ints is an int, still runs" {
    # The examples are x = [1, 3, 2] with k = 1 and x = [5, 3, 2] with k = 0, so the losses are 2 * 3 and 5 * 3.
    run-backward -c "$STORED/ints-checkpoint.h5" "$STORED/ints-tape.h5" -o gradients.h5
    assert_close 0 <(dataset gradients.h5 grads/w) 15 21 0
}

@test "a newer format is refused by name" {
    cp "$STORED"/{checkpoint,traces,plans,tape}.h5 .
    "$PYTHON" -c 'import sys, h5py
for name in sys.argv[1:]: h5py.File(name, "r+").attrs["pleat_format"] = "2"' ./*.h5
    local newer='it has format version 2, and this Pleat reads version 1'
    assert_fails 1 "checkpoint.h5: $newer" run-backward -c checkpoint.h5 "$STORED/traces.h5"
    for input in traces.h5 plans.h5 tape.h5; do
        assert_fails 1 "$input: $newer" run-backward -c "$STORED/checkpoint.h5" "$input"
    done
}
