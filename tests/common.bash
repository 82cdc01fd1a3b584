# Loaded by every bats file. Each test starts in an empty folder, with the tools on its PATH.
bats_require_minimum_version 1.5.0

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
BUILD=${PLEAT_BUILD:-$ROOT/build}
PATH=${PLEAT_BIN:-$ROOT/bin}:$PATH
PYTHON=${PLEAT_PYTHON:-/usr/bin/python3} # the distribution's, which has its NumPy and h5py
export ROOT BUILD PYTHON

# A file may define before_each, which then runs in that folder.
setup() {
    set -o pipefail
    cd "$BATS_TEST_TMPDIR" || return
    ! declare -F before_each >/dev/null || before_each
}

# PLEAT_SHARED is a folder with the public data sets in data/ and the reference values in oracles/.
need_shared() {
    [[ -d ${PLEAT_SHARED:-}/data ]] || skip "PLEAT_SHARED does not name the public data"
}

# dataset FILE PATH: its numbers or quoted strings, on one line.
dataset() {
    h5dump -y -w 0 -m %.9g -d "$2" -o /dev/fd/9 "$1" 9>&1 >/dev/null | tr -s ', \n' ' ' | sed 's/\\000//g; s/^ //; s/ *$/\n/'
}

# in_h5 FILE CODE: runs Python with the file, which is made if absent, as `f`, and NumPy as `np`.
# replace(NAME, ...) makes a dataset anew.
in_h5() {
    "$PYTHON" -c 'import h5py, numpy as np, sys, textwrap
def replace(name, *args, **options):
    del f[name]
    return f.create_dataset(name, *args, **options)
with h5py.File(sys.argv[1], "a") as f:
    exec(textwrap.dedent(sys.argv[2]))' "$@"
}

# assert_close TOLERANCE FILE NUMBER...: the file holds these numbers, within TOLERANCE of max(1, |NUMBER|).
assert_close() {
    local tolerance=$1 file=$2
    shift 2
    awk -v tolerance="$tolerance" -v expected="$*" '
        function abs(x) { return x < 0 ? -x : x }
        BEGIN { wanted = split(expected, numbers, /[ \n]+/) }
        {
            for (i = 1; i <= NF; i++) {
                number = numbers[++seen]
                if ($i !~ /^-?[0-9]/ || abs($i - number) > tolerance * (abs(number) > 1 ? abs(number) : 1)) {
                    print "number " seen " is " $i ", not " number
                    wrong = 1
                }
            }
        }
        END {
            if (seen != wanted) print seen + 0 " numbers, not " wanted
            exit wrong || seen != wanted
        }' "$file"
}

# assert_fails STATUS MESSAGE COMMAND...: the command ends with STATUS, and its standard error holds MESSAGE.
assert_fails() {
    local wanted=$1 message=$2 status=0
    shift 2
    "$@" >/dev/null 2>"$BATS_TEST_TMPDIR/.stderr" || status=$?
    if ((status != wanted)) || ! grep -qF -- "$message" "$BATS_TEST_TMPDIR/.stderr"; then
        echo "wanted status $wanted and '$message'; got status $status and:"
        cat "$BATS_TEST_TMPDIR/.stderr"
        return 1
    fi
}

# instruction_sets TRACES: the values of PLEAT_ISA with which this processor agrees to run start.h5.
instruction_sets() {
    for isa in avx512 avx2 sse2 neon; do
        [[ $(PLEAT_ISA=$isa run-forward -c start.h5 --summary "$1" 2>&1) == *"cannot run"* ]] || echo "$isa"
    done | grep . || echo none
}

# Turns lines of a man page's source into the text that the reader sees.
unescape_roff() {
    sed -e 's/\\&//g' -e 's/\\-/-/g' -e "s/\\\\(aq/'/g" -e 's/\\(dq/"/g' -e 's/\\(ga/`/g' -e 's/\\(ha/^/g' \
        -e 's/\\(ti/~/g' -e 's/\\(ba/|/g' -e 's/\\(rs/\\e/g' -e 's/\\e/\\/g'
}
