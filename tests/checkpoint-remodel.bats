load common
load checkpoints

before_each() {
    cat >old.pleat <<'EOF'
input text
const H = 2
const BEAM = 1
vocab words
param embed[words, H] = normal(1)
param w[H] = ones
param gone[3] = ones
cell score(word: words) { return sum(embed[word] * w) * sum(gone) }
def main(line) { for word in line.tokens { loss score(word) ** 2 } }
EOF
    printf 'a b\nb c\n' >text
    parse-to-trace -m old.pleat -D H=3 text -o traces.h5
    checkpoint init traces.h5 | train -c - --epochs 2 --optimizer adam --lr 0.1 --param-lr gone=0.2 traces.h5 -o old.h5
}

@test "one more output changes nothing else, and training goes on as it would have" {
    sed 's/{ loss/{ output word = word; loss/' old.pleat >new.pleat
    parse-to-trace -m new.pleat -D H=3 text -o new-traces.h5
    assert_fails 1 'checkpoint remodel' run-forward -c old.h5 new-traces.h5
    run -0 checkpoint remodel -c old.h5 -m new.pleat -o new.h5
    [[ $output == 'checkpoint remodel: kept: embed w gone' ]]
    checkpoint diff --state old.h5 new.h5
    train -c old.h5 --epochs 1 traces.h5 -o old.h5
    train -c new.h5 --epochs 1 new-traces.h5 -o new.h5
    checkpoint diff --state old.h5 new.h5
}

@test "constants change by -D or in the file, and what no longer fits is drawn as init draws it" {
    run -0 checkpoint remodel -c old.h5 -D BEAM=4 -o new.h5
    [[ $output == *'BEAM was 1, and is 4'*'kept: embed w gone' ]]
    sed 's/H = 2/H = 5/' old.pleat >new.pleat
    run -0 checkpoint remodel -c old.h5 -m new.pleat --seed 7 -o new.h5
    [[ $output == *'H was 3, and is 5'*'kept: gone'*'drawn anew: embed w' ]]
    parse-to-trace -m new.pleat text | checkpoint init --seed 7 -o fresh.h5
    [[ $(dataset new.h5 /params/embed) == "$(dataset fresh.h5 /params/embed)" ]]
    [[ $(dataset new.h5 /moment1/gone) == "$(dataset old.h5 /moment1/gone)" ]]
    assert_fails 1 'no such constant' checkpoint remodel -c old.h5 -D TYPO=1 -o new.h5
    assert_fails 2 'name the new model' checkpoint remodel -c old.h5 -o new.h5
}

@test "vocabularies keep their rows, gain the strings that the model names, and are counted if they are new" {
    sed 's/^vocab words/& with "end"\nvocab tags closed\nparam out[tags]/; s/^param gone.*//; s/ \* sum(gone)//
        s/^def main(line) {/& collect(tags, line.tokens);/' old.pleat >new.pleat
    assert_fails 1 'the vocabulary tags is new; give traces' checkpoint remodel -c old.h5 -m new.pleat -o new.h5
    parse-to-trace -m new.pleat -D H=3 <<<'z y y' -o new-traces.h5
    run -0 checkpoint remodel -c old.h5 new-traces.h5 -o new.h5
    [[ $output == *'words had 4 entries, and has 5'*'tags is new, with 2'*'drawn anew: out'*'dropped: gone' ]]
    [[ $(dataset new.h5 /vocab/words) == '"<unk>" "b" "a" "c" "end"' && $(dataset new.h5 /vocab/tags) == '"y" "z"' ]]
    in_h5 new.h5 'assert (f["params/embed"][:] == h5py.File("old.h5")["params/embed"][:][[0, 1, 2, 3, 0]]).all()'
}
