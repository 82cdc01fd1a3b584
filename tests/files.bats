#!/usr/bin/env bats
# No tool lets one file of its command line harm another.
load common

start_files() {
    printf 'input jsonl\nparam w[]\ndef main(x) { loss (w - x) ** 2 }\n' >mean.pleat
    echo 3 >data.jsonl
    parse-to-trace -m mean.pleat data.jsonl -o traces.h5
    checkpoint init traces.h5 -o start.h5
}

@test "two outputs that are one file are refused, however they are spelled" {
    start_files
    mkdir folder
    ln -s m.h5 link.h5
    ln -s . here
    for other in m.h5 ./m.h5 "$PWD/m.h5" folder/../m.h5 link.h5 here/m.h5; do
        assert_fails 2 "--best $other and -o m.h5 are the same file" train -c start.h5 traces.h5 --best "$other" -o m.h5
    done
    assert_fails 2 "same file" train -c start.h5 traces.h5 --best log --log log -o m.h5
    assert_fails 2 "and standard output are" sh -c 'train -c start.h5 traces.h5 --best out.h5 >out.h5'
    [[ ! -e m.h5 && ! -e log ]]
    train -q -c start.h5 traces.h5 --best /dev/null --log /dev/null -o folder/m.h5
}

@test "an output replaces an input only as a new version of it" {
    start_files
    ln traces.h5 hard.h5
    sha1sum ./* >sums
    local call
    assert_fails 2 "is a model, which would be lost" parse-to-trace -c start.h5 data.jsonl -o mean.pleat
    while read -r call; do
        assert_fails 2 "the input would be lost" sh -c "$call"
    done <<'END'
parse-to-trace -m mean.pleat data.jsonl -o ./data.jsonl
parse-to-trace -m mean.pleat -o data.jsonl <data.jsonl
parse-to-trace -m mean.pleat --field x=jsonl:data.jsonl -o data.jsonl
parse-to-trace -c start.h5 data.jsonl -o start.h5
parse-to-trace --stats traces.h5 -o traces.h5
train -c start.h5 traces.h5 -o hard.h5
checkpoint export start.h5 -o start.h5
run-forward -c start.h5 traces.h5 -o start.h5
run-forward -c start.h5 --json traces.h5 >>traces.h5
run-backward -c start.h5 traces.h5 -o start.h5
inspect traces.h5 -o traces.h5
train -c start.h5 --valid traces.h5 --best traces.h5 -o m.h5 </dev/null
train -c start.h5 --log start.h5 traces.h5 -o m.h5
END
    sha1sum --check --quiet --ignore-missing <(grep -v sums sums)
    schedule traces.h5 -o traces.h5
    train -q -c start.h5 traces.h5 -o start.h5
    [[ $(checkpoint info --json start.h5 | jq .steps) == 1 ]]
    run-forward -c start.h5 --tape traces.h5 -o traces.h5
}
