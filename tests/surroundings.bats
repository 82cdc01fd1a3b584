#!/usr/bin/env bats
# What a process inherits, and what other programs do to its files, changes no result.
load common

before_each() {
    cp "$ROOT"/tests/format-1/{checkpoint.h5,traces.h5} .
    run-forward -c checkpoint.h5 --json traces.h5 >expected
}

@test "options may follow operands, also with POSIXLY_CORRECT" {
    POSIXLY_CORRECT=1 run-forward traces.h5 -c checkpoint.h5 --json | cmp - expected
}

@test "a closed pipe is quiet whether or not SIGPIPE was ignored, and any other failed write is not" {
    for handling in SIG_DFL SIG_IGN; do
        run -0 "$PYTHON" -c "import os, signal
reader, writer = os.pipe()
os.close(reader)
os.dup2(writer, 1)
signal.signal(signal.SIGPIPE, signal.$handling)
os.spawnlp(os.P_WAIT, 'inspect', 'inspect', 'traces.h5')"
        [[ ! $output ]]
    done
    assert_fails 1 'No space left' bash -c 'run-forward -c checkpoint.h5 --json traces.h5 >/dev/full'
}

@test "a file that another program has locked is read" {
    flock checkpoint.h5 flock traces.h5 run-forward -c checkpoint.h5 --json traces.h5 | cmp - expected
}

@test "strings are read as h5py writes bytes, and as NumPy does with no room for a NUL" {
    for type in "h5py.string_dtype('ascii')" "'S5'"; do
        in_h5 checkpoint.h5 "count = len(f['vocab/words'])
replace('vocab/words', data=np.array([b'<unk>'] + [b'word%d' % i for i in range(1, count)], $type))"
        [[ $(inspect --tensor words checkpoint.h5 | sed -n 1,3p | xargs) == '<unk> word1 word2' ]]
    done
}

@test "every thread flushes denormals" {
    echo 'cell f(x: []) { return sum(tanh(zeros(4096) + x) * 1e-20 * 1e30) }
        def main(n) { loss sum([f(i * 1e-22) for i in range(1, n)]) }' >tiny.pleat
    echo 100 | parse-to-trace -m tiny.pleat -f jsonl -o tiny.h5
    checkpoint init tiny.h5 -o start.h5
    run-backward -j 3 -c start.h5 tiny.h5 -o gradients.h5
    [[ $(dataset gradients.h5 loss) == 0 ]]
}

@test "the C interface reads and writes numbers with a point in a program whose locale has a comma" {
    { echo CHARMAP && for i in {0..127}; do printf '<U%04X> \\x%02x\n' "$i" "$i"; done && echo END CHARMAP; } >ascii
    printf '%s\n' LC_NUMERIC 'decimal_point ","' 'thousands_sep ""' 'grouping -1' 'END LC_NUMERIC' >numeric
    localedef --quiet -c -f ./ascii -i ./numeric ./comma || true # it complains of the categories that are left out
    [[ $(LOCPATH=$PWD LC_ALL='' LC_NUMERIC=comma locale decimal_point) == , ]]
    LOCPATH=$PWD LC_ALL='' LC_NUMERIC=comma "$BUILD/tests/unit/api_test"
}

@test "the library has no means to print or exit, and no tool loads MPI or CUDA as it starts" {
    [[ ! ${PLEAT_SANITIZED:-} ]] || skip "an instrumented build has no public library"
    nm -u "$BUILD/public/libpleat.a" >used
    grep -qw vsnprintf used || grep -qw __vsnprintf_chk used
    run -1 grep -wE 'stdout|stderr|(__)?v?[df]?printf(_chk)?|puts|putchar|perror|_?exit|__assert_fail' used
    ldd "$(command -v train)" >loaded
    grep -q libc loaded
    run -1 grep -E 'lib(mpi|cuda|cublas|nvrtc)' loaded
}
