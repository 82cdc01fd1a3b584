#!/usr/bin/env bats
# What `make install` and `make deb` give, used outside the checkout, and the C example against the installed library.
load common

pleat_make() {
    MAKEFLAGS='' make -s -C "$ROOT" -o all BUILD="$BUILD" BIN="${PLEAT_BIN:-$ROOT/bin}" "$@"
}

# compile SOURCE OUTPUT
compile() {
    local flags
    read -ra flags < <(pkg-config --cflags --libs pleat)
    "${CC:-cc}" -Wall -Wextra -Werror "$1" "${flags[@]}" -o "$2"
}

setup_file() {
    [[ ! ${PLEAT_SANITIZED:-} ]] || return 0
    export STAGE=$BATS_FILE_TMPDIR/stage
    export TOP=$STAGE/opt/pleat
    pleat_make install DESTDIR="$STAGE" PREFIX=/opt/pleat PROGRAM_PREFIX=pleat-
    export PKG_CONFIG_PATH=$TOP/lib/pkgconfig PKG_CONFIG_SYSROOT_DIR=$STAGE LD_LIBRARY_PATH=$TOP/lib
}

installed() {
    [[ ! ${PLEAT_SANITIZED:-} ]] || skip "an instrumented build is not installed"
    PATH=$TOP/bin:$PATH
}

# Rings and paths with chords, a lone node and an empty graph; as JSON Lines, and as the example reads them.
make_graphs() {
    jq -nc 'range(12) as $n | {label: "c\($n % 3)", nodes: [range($n) as $i | {label: "k\(($i * $n) % 4)",
        neighbors: [range($n) | select(. != $i and ((. - $i) * (. - $i) == 1 or (. + $i) % 5 == 0))]}]}' >graphs.jsonl
    jq -r '[.label, (.nodes | length), (.nodes[] | .label, (.neighbors | length), .neighbors[])] | join(" ")' \
        graphs.jsonl >graphs.txt
    "$1parse-to-trace" -m graph-conv -D H=8 -f jsonl graphs.jsonl -o traces.h5
    "$1checkpoint" init --seed 1 traces.h5 -o start.h5
}

@test "the C example, built through pkg-config, predicts as run-forward does and trains as train does" {
    installed
    compile "$TOP/share/pleat/examples/graph-conv.c" graph-conv
    make_graphs pleat-
    ./graph-conv -b 5 start.h5 <graphs.txt >mine
    pleat-run-forward -c start.h5 --json traces.h5 >theirs
    diff <(cut -d' ' -f1 mine) <(jq -r '.outputs.class[0]' theirs)
    assert_close 1e-7 <(cut -d' ' -f2 mine) "$(jq .loss theirs)"

    ./graph-conv -e 3 -b 5 -r 0.1 -j 2 -o mine.h5 start.h5 <graphs.txt 2>log
    grep -qE '^epoch 3: loss [0-9.]+, [0-9]+ graphs/s$' log
    pleat-train -c start.h5 --epochs 3 -b 5 --no-shuffle --optimizer sgd --lr 0.1 traces.h5 -o theirs.h5
    pleat-run-forward -c mine.h5 --json traces.h5 | jq .loss >trained
    assert_close 1e-5 trained "$(pleat-run-forward -c theirs.h5 --json traces.h5 | jq .loss)"
    run ! assert_close 1e-3 trained "$(jq .loss theirs)"
    assert_fails 1 "example 0: the argument 'label' of score: 'c9' is not in" ./graph-conv start.h5 <<<'c9 1 k0 0'
}

@test "the manual's program runs with the shared and the static library, which show only pleat_ symbols" {
    installed
    sed -n '/^#include <pleat.h>/,/^}/p' "$TOP/share/man/man3/pleat.3" | unescape_roff >fit.c
    compile fit.c shared
    [[ $(./shared) == 21.00 ]]
    read -ra flags < <(PKG_CONFIG_SYSROOT_DIR='' pkg-config --static --libs pleat)
    "${CC:-cc}" -I"$TOP/include" fit.c "$TOP/lib/libpleat.a" "${flags[@]/-lpleat/-lm}" -o static
    [[ $(LD_LIBRARY_PATH='' ./static) == 21.00 ]]

    sed -n '/^#ifndef/,$p' "$TOP/include/pleat.h" | grep -oE '\bpleat_[a-z_]+\(' | tr -d '(' | sort -u >declared
    nm -D --defined-only "$TOP/lib/libpleat.so" | awk '{ print $3 }' | sort | diff - declared
    nm -g --defined-only "$TOP/lib/libpleat.a" | awk 'NF == 3 { print $3 }' | sort | diff - declared
    grep -oE 'Fn pleat_[a-z_]+' "$ROOT/man/pleat.3" | cut -c4- | sort -u | diff - declared
}

@test "a prefix names the tools in their messages, manual and completion" {
    installed
    assert_fails 2 "Try 'pleat-checkpoint init --help'" pleat-checkpoint init --nonsense
    grep -qx '.Nm pleat-train' "$TOP/share/man/man1/pleat-train.1"
    grep -q '^.Xr pleat-train 1' "$TOP/share/man/man3/pleat.3"
    completions() {
        bash -c 'source "$0/$1" && complete -p "$1" >/dev/null && COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) &&
            _pleat "$1" "${@: -1}" "${@: -2:1}" && echo "${COMPREPLY[*]}"' "$TOP/share/bash-completion/completions" "$@"
    }
    [[ $(completions pleat-checkpoint i) == "init info import" ]]
    [[ $(completions pleat-checkpoint init --se) == --seed ]]
    [[ $(completions pleat-parse-to-trace -m treel) == treelstm ]]
    for tool in "$TOP"/bin/*; do
        for option in $(completions "${tool##*/}" --); do echo "$option"; done >offered
        "$tool" --help | sed '/^Examples:/q' | grep -E '^ {2,6}-' | cut -c7- | cut -d' ' -f1 | diff - offered
    done
}

@test "--version names the kernels, the BLAS and CUDA" {
    run -0 schedule --version
    [[ ${lines[0]} =~ ^schedule\ \(Pleat\)\ [0-9.]+$ && ${lines[1]} =~ ^CPU\ kernels:\ (avx512|avx2|sse2|neon)$ ]]
    [[ ${lines[2]} == "BLAS: none"* && ${lines[3]} =~ ^CUDA:\ (no\ driver|driver\ for\ [0-9]) ]]
    echo 'int cuDriverGetVersion(int *v) { return *v = 12040, 0; }
        int nvrtcVersion(int *major, int *minor) { return *major = 12, *minor = 2, 0; }' >stand-in.c
    "${CC:-cc}" -shared -fPIC stand-in.c -o libcuda.so.1
    cp libcuda.so.1 libnvrtc.so.12
    LD_LIBRARY_PATH=$PWD schedule --version | grep -x 'CUDA: driver for 12.4, NVRTC 12.2'
}

@test "uninstall takes away what install gave, and nothing else" {
    installed
    pleat_make install DESTDIR="$PWD/a root" PREFIX=/usr
    touch "a root/usr/share/pleat/mine.pleat"
    pleat_make uninstall DESTDIR="$PWD/a root" PREFIX=/usr
    [[ $(find "a root" ! -type d) == "a root/usr/share/pleat/mine.pleat" ]]
}

@test "the Debian package declares its libraries, and trains a model when unpacked" {
    installed
    command -v dpkg-shlibdeps >/dev/null || skip "dpkg-dev is not installed"
    package=$(pleat_make deb)
    dpkg-deb --field "$package" Depends | grep libc6 | grep libhdf5 | grep libjson-c | grep -q zlib
    dpkg-deb --extract "$package" root
    make_graphs root/usr/bin/
    root/usr/bin/train -c start.h5 --epochs 50 --lr 0.02 traces.h5 -o model.h5 2>log
    root/usr/bin/run-forward -c model.h5 --summary traces.h5 | jq -e '.loss < 0.8' # chance is log 3
}
