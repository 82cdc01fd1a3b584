#!/usr/bin/env bats
# Predictions as text, CoNLL-U and trees. The models work by rule, so what they predict is known.
load common

# predict MODEL FILE KEPT OPTION...
predict() {
    parse-to-trace -m "$1" --keep "$3" "$2" -o traces.h5 && checkpoint init traces.h5 -o model.h5 &&
        run-forward -c model.h5 traces.h5 "${@:4}"
}

before_each() {
    cat >chain.pleat <<'END'
input conllu
param w[1]
def main(s) {
    for i, token in enumerate(s.tokens) {
        output head = i + 0 * w[0]
        output deprel = "root" if i == 0 else "next"
    }
    output tag = [token.form + "!" for token in s.tokens]
}
END
    cat >tree.pleat <<'END'
input trees
param w[1]
def count(node) {
    size = 1 + sum([count(child) for child in node.children])
    output size = size
    if node.word != null { output tag = "T" }
    return size
}
def main(tree) {
    output top = count(tree) * 10
    output nested = [["a (b)", "c\\"], "d"]
    output tree = "( ( a b ) c )"
    output tree = "(S (A a) (B b))"
    output tree = {label: "S", children: [{label: 1, word: "x"}, "y"]}
}
END
}

@test "conllu: predicted columns are filled in, and all else is kept" {
    local before='# sent_id = 1\n1-2\tab\t_\t_\t_\t_\t_\t_\t_\t_\n1\ta\tA\tX\t_\tF=1\t%s\t%s\t_\tM=1\n1.1\te\t_\t_\t_\t_\t_\t_\t1:x\t_\n'
    local after='2\tb c\tB\tY\t_\t_\t%s\t%s\t_\t_\n\n# text = d\n1\td\td\tZ\t_\t_\t%s\t%s\t_\t_\n'
    # shellcheck disable=SC2059
    {
        printf "$before$after" 2 x 0 y _ _ >in
        printf "$before$after\n" 0 root 1 next 0 root >expected
    }
    predict chain.pleat in source -f conllu | cmp - expected
    assert_fails 1 'in:3: it has no column tag' run-forward -c model.h5 traces.h5 -f conllu --outputs tag
    assert_fails 1 'in:3: sent_id has 1 values, but the sentence has 2 tokens' \
        run-forward -c model.h5 -f conllu --outputs misc=sent_id <(parse-to-trace -c model.h5 --keep source --keep sent_id in)
    assert_fails 1 'give parse-to-trace --keep source' predict chain.pleat in text -f conllu
    [[ $(run-forward -c model.h5 traces.h5 -f conllu --outputs form=tag,head | head -n 1) == $'1\ta!\t_\t_\t_\t_\t0\t_\t_\t_' ]]
}

@test "conllu: another layout stays as it is" {
    printf '# global.columns = FORM NE\n-DOCSTART- O\n\nOslo\tB\n#\tO\n' >in
    predict chain.pleat in source -f conllu --outputs ne=tag |
        cmp - <(printf '# global.columns = FORM NE\n-DOCSTART- O\n\nOslo\tOslo!\n#\t#!\n\n')
}

@test "text: a line for each example, of outputs and kept fields" {
    printf '# global.columns = FORM\n# sent_id = s\t1\na\nb\n\nc\n' >in
    predict chain.pleat in sent_id -f text | cmp - <(printf '0 1\troot next\ta! b!\n0\troot\tc!\n')
    run-forward -c model.h5 traces.h5 -f text --outputs sent_id,tag | cmp - <(printf 's\\t1\ta! b!\nnull\tc!\n')
    assert_fails 1 "'tags' is neither an output nor a kept field; the model's outputs are head, deprel, tag" \
        run-forward -c model.h5 traces.h5 -f text --outputs tags
}

@test "trees: built by the model, or the input's with new labels" {
    printf '(S (A a) (B (C c) (D 8\xc2\xa01/2)))\n' >in
    predict tree.pleat in source -f trees --outputs top >found
    [[ $(<found) == '(50 (A a) (B (C c) (D 8_1/2)))' ]]
    echo '(S (A a) (B (C c) (D d)))' >in
    predict tree.pleat in source -f trees >found
    printf '%s\n' '(X (X (X a) (X b)) (X c))' '(S (A a) (B b))' '(S (1 x) (X y))' | cmp - found
    for case in 'nested:(X (X (X a_-LRB-b-RRB-) (X c\ )) (X d))' 'size:(5 (1 a) (3 (1 c) (1 d)))' \
        'tag:(S (T a) (B (T c) (T d)))' 'top:(50 (A a) (B (C c) (D d)))'; do
        [[ $(run-forward -c model.h5 traces.h5 -f trees --outputs "${case%%:*}") == "${case#*:}" ]]
    done
}
