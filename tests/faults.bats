#!/usr/bin/env bats
# Each stage meets each fault at many places. PLEAT_FAULTS=1000 tries more of them. Closed pipes and two writers of one
# file are in store.bats, and resuming after a kill is in train.bats.
load common

# sweep FAULT [FILE]: on every stage, or on those that read the file.
sweep() {
    local command
    cp "$ROOT"/tests/format-1/* .
    run-backward -c checkpoint.h5 traces.h5 -o gradients.h5
    while read -ra command; do
        [[ $# == 1 || " ${command[*]} " == *" $2 "* ]] || continue
        "$PYTHON" "$ROOT/tests/faults/sweep.py" "$1" "${PLEAT_FAULTS:-12}" "${command[@]}" -o out </dev/null
    done <<'END'
parse-to-trace -m model.pleat examples.jsonl
checkpoint init traces.h5
schedule -b 2 --shuffle traces.h5
run-forward -c checkpoint.h5 -b 1 -j 2 --tape traces.h5
run-backward -c checkpoint.h5 -j 2 --input-grads tape.stream
checkpoint apply -c checkpoint.h5 gradients.h5
train -c checkpoint.h5 -j 2 --epochs 2 traces.h5
END
}

without_sanitizers() {
    [[ -z ${PLEAT_SANITIZED:-} ]] || skip "the sanitizers have an allocator of their own"
}

@test "a refused allocation is a clear error" {
    without_sanitizers
    cc -shared -fPIC "$ROOT/tests/faults/refuse.c" -o refuse.so
    sweep refuse:./refuse.so
    # Every request, to reach those by which a JSON string grows.
    echo 'def main(x) { output x = x }' >echo.pleat
    echo '"a string of more bytes than its first buffer has"' >string.jsonl
    "$PYTHON" "$ROOT/tests/faults/sweep.py" refuse:./refuse.so 9999 parse-to-trace -m echo.pleat -f jsonl string.jsonl -o out
}

@test "so is a cap on memory" {
    without_sanitizers
    sweep cap
}

@test "so is a disk that fills at any byte" {
    sweep fill
}

@test "a flipped bit is an error, unless nothing reads it" {
    for file in checkpoint.h5 traces.h5 tape.stream gradients.h5; do
        sweep "flip:$file" "$file"
    done
}

@test "a kill at any moment leaves the earlier output or the whole new one" {
    without_sanitizers
    sweep kill
}
