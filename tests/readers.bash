# What the tests of readers share.

# gives EXPECTED FILTER OPTION...: the dump, put through jq and joined with spaces.
gives() {
    local expected=$1 filter=$2 found
    shift 2
    found=$(parse-to-trace --dump "$@" | jq -c "$filter" | paste -sd ' ')
    [[ $found == "$expected" ]] || { echo "found $found, not $expected" && false; }
}

# refuses MESSAGE FORMAT TEXT [OPTION]...
refuses() {
    printf '%b' "$3" >in
    assert_fails 1 "$1" parse-to-trace --dump -f "$2" in "${@:4}"
}

# survivors EXPECTED FORMAT TEXT: the id and line of each example that --skip-bad leaves.
survivors() {
    printf '%b' "$3" >in
    gives "$1" '[.id, .line]' --with-ids --skip-bad -f "$2" in
}
