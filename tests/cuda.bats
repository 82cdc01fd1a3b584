#!/usr/bin/env bats
# The CUDA device, as far as a CPU can check it. On a GPU, run tests/cuda/compare.
load common
load ranks

setup_file() {
    "$ROOT/tests/cuda/emulator/build" "$BATS_FILE_TMPDIR"
}

emulated() {
    LD_LIBRARY_PATH=$BATS_FILE_TMPDIR XDG_CACHE_HOME=$BATS_FILE_TMPDIR "$@"
}

# prepare [WIDTH [COUNT]]: a model of 4 * WIDTH weights, and COUNT examples.
prepare() {
    printf '%s\n' 'input jsonl' "param w[${1:-8}, 4]" 'cell f(x: []) { return sum(tanh(w @ (x * ones(4)))) }' \
        'def main(x) { loss f(x) }' >model.pleat
    seq -f 0.%g "${2:-20}" | parse-to-trace -m model.pleat -o traces.h5
    checkpoint init traces.h5 -o start.h5
}

@test "the emulated GPU agrees with the CPU on every operation, in training, with a plug-in and on faults" {
    local cases=(training plugin faults sizes)
    [[ ${PLEAT_SANITIZED:-} ]] || cases+=(operations optimizers large overflow ties keys ranges numbers)
    PLEAT_EMULATOR=$BATS_FILE_TMPDIR "$ROOT/tests/cuda/compare" --emulate "${cases[@]}"
}

@test "it agrees in the persistent kernel, through cuBLAS, on every size of tile, and rounds as it is told" {
    local cases=(hazards cublas)
    [[ ${PLEAT_SANITIZED:-} ]] || cases+=(persistent products precision) # these add little on the host
    PLEAT_EMULATOR=$BATS_FILE_TMPDIR "$ROOT/tests/cuda/compare" --emulate "${cases[@]}"
}

@test "weights and moments stay on the device while it trains" {
    prepare 3000 6
    EMULATOR_TRAFFIC=traffic emulated train -q -c start.h5 -b 1 --optimizer adam --device cuda traces.h5 -o end.h5
    jq -e '[.bytes_up, .bytes_down] | all(. / (3 * 12000 * 4) | . > 1 and . < 2)' traffic
}

# per_batch FILTER COMMAND...: a test of what ten more batches of two examples add to the traffic, divided by ten.
per_batch() {
    rm -f traffic
    for count in 20 40; do
        seq "$count" | sed "c$EXAMPLE" | parse-to-trace -c start.h5 -o some.h5
        EMULATOR_TRAFFIC=traffic emulated "${@:2}" -c start.h5 -b 2 -j 1 --device cuda some.h5 -o out.h5
    done
    jq -se ".[0] as \$less | .[1] | with_entries(.value = (.value - \$less[.key]) / 10) | debug | $1" traffic
}

@test "a batch takes the same few copies and waits however deep it is, and a pause takes one more of each" {
    local EXAMPLE='[1, 2, 3]' pauses
    for pauses in 0 3; do
        printf '%s\n' 'input jsonl' 'param w[4, 4]' 'cell f(h: [4], x: []) { return tanh(w @ h + x) }' \
            'def main(xs) { h = zeros(4)' "for x in xs { h = f(h, x); if $pauses { output y = float(h[0]) } }" \
            'loss sum(h) }' >model.pleat
        parse-to-trace -m model.pleat <<<"$EXAMPLE" | checkpoint init -o start.h5
        per_batch "[.uploads, .downloads, .waits] | all(. == 1 + $pauses)" run-forward
    done
    printf '%s\n' 'input jsonl' 'param w[4, 4]' 'cell f(h: [4], x: []) { return tanh(w @ h + x) }' \
        'def main(xs) { h = zeros(4); for x in xs { h = f(h, x) }; loss sum(h) }' >model.pleat
    parse-to-trace -m model.pleat <<<"$EXAMPLE" | checkpoint init -o start.h5
    per_batch '.uploads == 4 and .downloads == 2 and .waits == 2' train -q
}

@test "a run too short to compile the persistent kernel takes it from the cache" {
    prepare
    local run=(emulated train -q -c start.h5 -b 1 --device cuda traces.h5)
    export EMULATOR_TRAFFIC=traffic
    "${run[@]}" -o before.h5
    PLEAT_CUDA_PERSIST=0 "${run[@]}" -o compiled.h5
    CXX=false "${run[@]}" -o after.h5
    jq -se 'map(.persistent_launches > 0) == [false, true, true]' traffic
    checkpoint diff --state before.h5 after.h5
}

@test "batches that other threads prepare give the same bits, though one has no loss" {
    printf '%s\n' 'input jsonl' 'param w[8, 4]' 'cell f(x: []) { return sum(dropout(tanh(w @ (x * ones(4))), 0.3)) }' \
        'def main(x) { if x != 7 { loss f(x / 10) } }' >model.pleat
    seq 10 | parse-to-trace -m model.pleat -o traces.h5
    checkpoint init traces.h5 -o start.h5
    for threads in 1 3; do
        emulated train -q -c start.h5 -b 1 --epochs 2 -j "$threads" --device cuda traces.h5 -o "$threads.h5"
    done
    checkpoint diff --state 1.h5 3.h5
}

@test "each rank takes a GPU of its own" {
    need_mpirun
    prepare
    train -q -c start.h5 -b 10 --optimizer sgd traces.h5 -o alone.h5
    EMULATOR_GPUS=2 EMULATOR_TRAFFIC=traffic emulated mpirun --stdin none -n 2 \
        train -q -c start.h5 -b 10 --optimizer sgd --device cuda traces.h5 -o ranks.h5
    jq -se 'map(.device) | sort == [0, 1]' traffic
    "${PLEAT_PYTHON:-/usr/bin/python3}" -B "$ROOT/tests/cuda/agree.py" alone.h5 ranks.h5
}

@test "running out of device memory suggests a smaller batch, which then fits" {
    prepare 3000 30
    export EMULATOR_BYTES=600000
    assert_fails 1 'try a smaller batch' emulated train -c start.h5 -b 30 --optimizer sgd --device cuda traces.h5 -o end.h5
    [[ ! -e end.h5 ]]
    emulated train -q -c start.h5 -b 5 --optimizer sgd --device cuda traces.h5 -o end.h5
    assert_fails 1 'there is no cuda:1' emulated train -c start.h5 --device cuda:1 traces.h5 -o end.h5
}

@test "a card that is newer than NVRTC gets PTX, an older one names the NVRTC it needs, and cuBLAS need not start" {
    prepare
    local run=(emulated env EMULATOR_IDLE=1 EMULATOR_TRAFFIC=traffic PLEAT_CUDA_BLAS=0
        run-forward -c start.h5 --device cuda traces.h5 -o out.h5)
    EMULATOR_ARCHITECTURE=120 "${run[@]}"
    EMULATOR_CROWDED=1 "${run[@]}"
    jq -se 'map(.gemms > 0) == [true, false]' traffic
    EMULATOR_ARCHITECTURE=35 assert_fails 1 'compute capability 5.0 or later, and this one has 3.5' "${run[@]}"
    ldconfig -p | grep -q libnvrtc.so.12 ||
        EMULATOR_ARCHITECTURE=70 assert_fails 1 'capability 7.0 needs NVRTC from CUDA 12' "${run[@]}"
}

@test "the kernels of const arguments do not pile up on the card" {
    printf '%s\n' 'input jsonl' 'param w[901]' 'cell f(k: const, x: []) { return sin(x) * sum(w[k:]) }' \
        'def main(k) { loss f(k, 1) }' >model.pleat
    seq 900 | parse-to-trace -m model.pleat -o traces.h5
    checkpoint init traces.h5 -o start.h5
    EMULATOR_IDLE=1 EMULATOR_TRAFFIC=traffic emulated run-forward -c start.h5 -j 1 -b 8 --device cuda traces.h5 -o out.h5
    jq -e '.most_modules | debug | . > 200 and . < 800' traffic
}

@test "kernels come from the cache, and a damaged entry is compiled again" {
    prepare
    sed -i s/tanh/cos/ model.pleat # so that no other test has compiled it
    seq 3 | parse-to-trace -m model.pleat -o traces.h5
    checkpoint init traces.h5 -o start.h5
    local run=(emulated run-forward -c start.h5 --json --device cuda traces.h5) entry
    "${run[@]}" >first
    CXX=false "${run[@]}" | cmp - first
    entry=$(find "$BATS_FILE_TMPDIR/pleat" -newer start.h5 -name '*.cubin' -printf '%T@ %p\n' | sort -n | tail -1 | cut -d' ' -f2-)
    truncate -s -100 "$entry"
    CXX=false assert_fails 1 'NVRTC failed' "${run[@]}"
    "${run[@]}" | cmp - first
    CXX=false "${run[@]}" | cmp - first
}

@test "the kernels of every operation compile with NVRTC" {
    [[ ! ${PLEAT_SANITIZED:-} ]] || skip "once is enough"
    XDG_CACHE_HOME=$PWD run "$BUILD/tests/cuda/compile" --hasty treelstm "$ROOT"/tests/cuda/{sizes,operations}.pleat
    ((status != 77)) || skip "NVRTC is not installed"
    ((status == 0))
}

@test "the functions of the driver, NVRTC and cuBLAS are declared as the toolkit declares them" {
    local headers=${CUDA_HOME:-/usr/local/cuda}/include
    [[ -e $headers/cuda.h && -e $headers/nvrtc.h && -e $headers/cublas_v2.h ]] || skip "the CUDA toolkit is not installed"
    "${CXX:-c++}" -std=c++17 -fsyntax-only -I "$ROOT/lib" -I "$headers" "$ROOT/tests/cuda/declarations.cpp"
}
