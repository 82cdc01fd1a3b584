#!/usr/bin/env bats
# The CUDA device, as far as a CPU can check it. On a GPU, run tests/cuda/compare.
load common

setup_file() {
    "$ROOT/tests/cuda/emulator/build" "$BATS_FILE_TMPDIR"
}

emulated() {
    LD_LIBRARY_PATH=$BATS_FILE_TMPDIR XDG_CACHE_HOME=$PWD/cache "$@"
}

# A model of 12,000 weights, and a hundred examples.
prepare() {
    printf '%s\n' 'input jsonl' 'param w[3000, 4]' 'cell f(x: []) { return sum(tanh(w @ (x * ones(4)))) }' \
        'def main(x) { loss f(x) }' >model.pleat
    seq 0.01 0.01 1 | parse-to-trace -m model.pleat -o traces.h5
    checkpoint init traces.h5 -o start.h5
    mkdir cache
    ln -s "$BATS_FILE_TMPDIR" cache/pleat
}

@test "the emulated GPU agrees with the CPU on every operation, in training, with a plug-in and on faults" {
    "$ROOT/tests/cuda/compare" --emulate operations training optimizers large plugin faults
}

@test "weights and moments stay on the device while it trains" {
    prepare
    EMULATOR_TRAFFIC=traffic emulated train -q -c start.h5 -b 10 --optimizer adam --device cuda traces.h5 -o end.h5
    read -r up down <traffic
    local once=$((3 * 12000 * 4))
    ((up > once && up < 2 * once && down > once && down < 2 * once))
}

@test "running out of device memory suggests a smaller batch, which then fits" {
    prepare
    export EMULATOR_BYTES=500000
    assert_fails 1 'try a smaller batch' emulated train -c start.h5 -b 100 --device cuda traces.h5 -o end.h5
    [[ ! -e end.h5 ]]
    emulated train -q -c start.h5 -b 5 --device cuda traces.h5 -o end.h5
    assert_fails 1 'there is no cuda:1' emulated train -c start.h5 --device cuda:1 traces.h5 -o end.h5
}

@test "kernels come from the cache, and a damaged entry is compiled again" {
    prepare
    local run=(emulated run-forward -c start.h5 --json --device cuda traces.h5) entry
    "${run[@]}" >first
    CXX=false "${run[@]}" | cmp - first
    entry=$(find cache/pleat/ -name '*.cubin' -printf '%T@ %p\n' | sort -n | tail -1 | cut -d' ' -f2-)
    truncate -s -100 "$entry"
    CXX=false assert_fails 1 'NVRTC failed' "${run[@]}"
    "${run[@]}" | cmp - first
    CXX=false "${run[@]}" | cmp - first
}

@test "every bundled model's kernels compile with NVRTC" {
    [[ ! ${PLEAT_SANITIZED:-} ]] || skip "once is enough"
    XDG_CACHE_HOME=$PWD run "$BUILD/tests/cuda/compile" --hasty "$ROOT"/data/*.pleat "$ROOT/tests/cuda/operations.pleat"
    ((status != 77)) || skip "NVRTC is not installed"
    ((status == 0))
}

@test "the driver's and NVRTC's functions are declared as the toolkit declares them" {
    local headers=${CUDA_HOME:-/usr/local/cuda}/include
    [[ -e $headers/cuda.h && -e $headers/nvrtc.h ]] || skip "the CUDA toolkit is not installed"
    "${CXX:-c++}" -std=c++17 -fsyntax-only -I "$ROOT/lib" -I "$headers" "$ROOT/tests/cuda/declarations.cpp"
}
