#!/usr/bin/env bats
# Making, selecting, joining and counting traces. tests/readers.bats covers the formats.
load common

before_each() {
    cat >m.pleat <<'END'
input jsonl
const H = 2
const LIMIT = 3
vocab words
param embed[words, H]
cell look(word: words) {
    return sum(embed[word])
}
def main(example) {
    for word in example.words {
        score = look(word)
        loss score
        if "pause" in example {
            output positive = float(score) > 0
        }
    }
}
END
    seq 0 22 | jq -c '{n: ., words: ["a", "w\(. % 2)"], meta: {name: "s\(.)"}}' >all.jsonl
}

# ids OPTION...: those of the traces that these options give.
ids() {
    parse-to-trace "$@" -o .ids.h5
    dataset .ids.h5 /ids
}

@test "ids are places in the input, through every selection" {
    [[ $(ids -m m.pleat --skip 3 --take 2 all.jsonl) == '3 4' ]]
    [[ $(ids -m m.pleat --shard 2/10 all.jsonl) == '2 12 22' ]]
    [[ $(ids -m m.pleat --filter 'example.n < LIMIT or example.meta.name == "s9"' all.jsonl) == '0 1 2 9' ]]
    [[ $(ids -m m.pleat --filter 'example.n % 2' --shard 1/2 --skip 1 --take 2 all.jsonl) == '7 11' ]]
    [[ $(ids -m m.pleat --skip 22 --take 2 all.jsonl all.jsonl) == '22 23' ]]
    [[ $(ids -m m.pleat --skip 20 --renumber all.jsonl) == '0 1 2' ]]
    [[ $(parse-to-trace -f jsonl --dump --with-ids --filter 'example.n == 5' all.jsonl | jq -c '[.id, .line, .example.n]') == '[5,6,5]' ]]
}

@test "--take stops reading an endless input" {
    [[ $(ids -m m.pleat --take 2 <(yes '{"words": []}')) == '0 1' ]]
}

@test "folds are disjoint, complete, even and seeded, for examples and traces alike" {
    parse-to-trace -m m.pleat all.jsonl -o all.h5
    for i in 0 1 2 3; do
        ids -m m.pleat --fold "$i/4" --seed 7 all.jsonl >"fold$i"
        (($(wc -w <"fold$i") == 5 || $(wc -w <"fold$i") == 6))
    done
    cat fold? | xargs -n 1 | sort -n | cmp - <(seq 0 22)
    [[ $(ids --fold 1/4 --seed 7 all.h5) == "$(<fold1)" ]]
    [[ $(ids --except-fold 1/4 --seed 7 all.h5) == "$(cat fold[023] | xargs -n 1 | sort -n | xargs)" ]]
    [[ $(ids --fold 1/4 --seed 8 all.h5) != "$(<fold1)" ]]
}

@test "traces join from files and pipes, if they are of one model" {
    parse-to-trace -m m.pleat --take 2 all.jsonl -o first.h5
    parse-to-trace -m m.pleat --skip 21 all.jsonl | cat >last.stream
    [[ $(ids last.stream first.h5) == '21 22 0 1' ]]
    [[ $(parse-to-trace last.stream | ids - first.h5 --skip 1 --renumber) == '0 1 2' ]]
    [[ $(parse-to-trace first.h5 | ids -m m.pleat -f traces) == '0 1' ]]
    parse-to-trace first.h5 last.stream -o first.h5
    [[ $(parse-to-trace --stats --json first.h5 | jq -c '[.examples, .calls.total]') == '[4,8]' ]]
    parse-to-trace -m m.pleat -D H=3 all.jsonl -o wider.h5
    assert_fails 1 wider.h5 parse-to-trace first.h5 wider.h5 -o joined.h5
    assert_fails 1 wider.h5 parse-to-trace -m m.pleat wider.h5 -o joined.h5
    [[ ! -e joined.h5 ]]
    assert_fails 2 'need examples' parse-to-trace --filter true first.h5
}

@test "a bad example stops the run, leaves the old output, and fails the next stage" {
    printf '%s\n' '{"words": ["a"]}' '{"words": [' '{"words": []}' '{}' '{"words": ["b"]}' >bad.jsonl
    echo earlier >out.h5
    assert_fails 1 'bad.jsonl:2: ' parse-to-trace -m m.pleat bad.jsonl -o out.h5
    [[ $(<out.h5) == earlier ]]
    run ! bash -c 'parse-to-trace -m m.pleat bad.jsonl | parse-to-trace -o next.h5'
    [[ ! -e next.h5 ]]

    ids -m m.pleat --skip-bad bad.jsonl >found 2>report
    [[ $(<found) == '0 2 4' ]]
    grep -q 'skipped bad.jsonl:2: ' report
    grep -q 'skipped bad.jsonl:4: ' report
    [[ $(tail -1 report) == 'parse-to-trace: skipped 2 bad examples of 5' ]]
    assert_fails 1 'bad.jsonl:1: ' parse-to-trace -m m.pleat --filter example.absent bad.jsonl
}

@test "no examples make a trace file with none" {
    parse-to-trace -m m.pleat /dev/null -o none.h5
    [[ $(parse-to-trace --stats --json none.h5 | jq .examples) == 0 ]]
    [[ $(parse-to-trace -m m.pleat --take 0 all.jsonl | parse-to-trace --stats --json | jq .examples) == 0 ]]
}

@test "an example that pauses is stored whole, in place of its calls" {
    printf '%s\n' '{"words": ["a", "b", "c"]}' '{"words": ["d", "e"], "pause": 1}' | parse-to-trace -m m.pleat -o mixed.h5
    [[ $(dataset mixed.h5 /calls/offsets) == '0 3 3' ]]
    [[ $(dataset mixed.h5 /packed/offsets) == '0 0 '[1-9]* ]]
}

@test "statistics give sizes, depths, labels and unknown words" {
    printf '%s\n' '(1 (2 a) (2 (0 b) (2 c)))' '(4 d)' '(1 (2 e))' >trees.txt
    parse-to-trace -f trees --stats --json trees.txt >stats.json
    [[ $(jq -c '[.examples, .depth.min, .depth.max, .depth.mean]' stats.json) == '[3,1,3,2]' ]]
    [[ $(jq -c '.fields | [.label.labels, .["children.label"].labels]' stats.json) == '[{"1":2,"4":1},{"2":4,"0":1}]' ]]
    parse-to-trace -f trees --stats trees.txt | grep -E '^label +labels +3  2 distinct: 1 \(2\), 4 \(1\)$'

    parse-to-trace -m m.pleat all.jsonl | checkpoint init -o start.h5
    echo '{"words": ["a", "new", "w1", "w0"]}' >new.jsonl
    parse-to-trace -c start.h5 new.jsonl -o new.h5
    for input in new.jsonl new.h5; do
        [[ $(parse-to-trace -c start.h5 --stats --json "$input" | jq -c .vocabularies.words) == \
            '{"lookups":4,"unknown":1,"unknown_rate":0.25}' ]]
    done
}

@test "wrong calls end with status 2" {
    assert_fails 2 '-D cannot change' parse-to-trace -c start.h5 -D H=3 all.jsonl
    assert_fails 2 'not both' parse-to-trace -c start.h5 -m m.pleat all.jsonl
    assert_fails 2 'name a model' parse-to-trace all.jsonl
    assert_fails 2 "no format 'xml'; the formats are trees," parse-to-trace -m m.pleat -f xml all.jsonl
    assert_fails 2 'I from 0 to N - 1' parse-to-trace -m m.pleat --fold 4/4 all.jsonl
    assert_fails 2 '--chunks is for the format text' parse-to-trace -m m.pleat --chunks 2 all.jsonl
    assert_fails 2 'its own format and files' parse-to-trace -m m.pleat --field a=text:all.jsonl all.jsonl
    assert_fails 1 'absent.jsonl: No such file' parse-to-trace -m m.pleat all.jsonl absent.jsonl
}

@test "kept fields and ids reach the results, also through a join" {
    parse-to-trace -m m.pleat --keep meta.name --keep n all.jsonl -o all.h5
    checkpoint init all.h5 -o start.h5
    [[ $(parse-to-trace --shard 4/20 all.h5 | run-forward -c start.h5 --json | jq -c '[.id, .fields]') == \
        '[4,{"meta.name":"s4","n":4}]' ]]
    assert_fails 1 "all.jsonl:1: there is no field 'meta.age' to keep" parse-to-trace -m m.pleat --keep meta.age all.jsonl
}

@test "one model's results feed the next, from a file or a pipe" {
    printf 'input jsonl\ndef main(rows) {\n for row in rows {\n output x = row + zeros(2)\n }\n}\n' >first.pleat
    printf '%s\n' '[[1, 2], [3, 4]]' '[]' '[[5, 6]]' | parse-to-trace -m first.pleat -o first.h5
    checkpoint init first.h5 -o start.h5
    run-forward -c start.h5 first.h5 -o results.h5
    parse-to-trace -f hdf5 --dump results.h5 | jq -c .x >found
    printf '%s\n' '[[1,2],[3,4]]' '[]' '[[5,6]]' | cmp - found
    run-forward -c start.h5 first.h5 | parse-to-trace -f hdf5 --dump | jq -c .x | cmp - found
}

@test "a pipeline answers each line as it comes" {
    parse-to-trace -m m.pleat all.jsonl | checkpoint init -o start.h5
    mkfifo questions answers
    parse-to-trace -c start.h5 <questions | parse-to-trace | run-forward -b 1 -c start.h5 --json >answers &
    exec {ask}>questions {hear}<answers
    for id in 0 1; do
        echo '{"words": ["a"]}' >&"$ask"
        read -r -t 20 answer <&"$hear"
        [[ $(jq .id <<<"$answer") == "$id" ]]
    done
    exec {ask}>&- {hear}<&-
    wait $!
}

@test "threads change no byte of the output, and no message" {
    # Lines 700, 1400... are not JSON, and lines 450, 900... lack their words.
    seq 3000 | awk '$1 % 700 == 0 { print "{]"; next }
        { printf "{\"n\": %d, \"%s\": [\"w%d\"]}\n", $1, $1 % 450 ? "words" : "other", $1 }' >many.jsonl
    for options in '' '--dump --with-ids' '--renumber --take 2000' '--shard 1/2 --keep n' '--filter example.n>5'; do
        for threads in 1 3; do
            # shellcheck disable=SC2086
            parse-to-trace -m m.pleat -j "$threads" --skip-bad $options many.jsonl 2>"notes$threads" | cat >"out$threads"
        done
        cmp out1 out3
        cmp notes1 notes3
    done
    parse-to-trace -m m.pleat -j 3 --skip-bad many.jsonl -o many.h5 2>notes
    [[ $(grep -o 'many.jsonl:[0-9]*' notes | cut -d: -f2 | xargs) == '450 700 900 1350 1400 1800 2100 2250 2700 2800' ]]
    in_h5 many.h5 'assert list(f["ids"]) == [n - 1 for n in range(1, 3001) if n % 450 and n % 700]'
    assert_fails 1 'many.jsonl:450' parse-to-trace -m m.pleat -j 3 many.jsonl -o none.h5
    [[ ! -e none.h5 ]]
}
