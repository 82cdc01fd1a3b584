#!/usr/bin/env bats
# What each format gives, seen through parse-to-trace --dump.
load common
load readers

# A tree's record in short: label:word for a leaf, [label, child...] otherwise.
SHORT='def short: if .word then "\(.label):\(.word)" else [.label] + (.children | map(short)) end; short'

row() {
    printf '%s\t%s\t_\tX\t_\t_\t%s\tdep\t_\t_\n' "$@"
}

@test "trees: labels, words, empty roots, several lines, and several on a line" {
    printf '%s\n' '*x* a (banner *x*' '(2 It)' '( (S (A x)' '     (B y z)))' '' '(C(D d)(E e))(F)' '(G' '(H h)' '(I i))' >in
    gives '"2:It" [null,["S","A:x","B:y z"]] ["C","D:d","E:e"] ["F"] ["G","H:h","I:i"]' "$SHORT" -f trees in
    gives '2 3 6 6 7' .line --with-ids -f trees in
    printf '(S (A a)\n(B b)\n(C c))\n' >in
    gives '["S","A:a","B:b","C:c"]' "$SHORT" -f trees in
}

@test "trees: words stay as written" {
    printf '%s\n' '(S (-LRB- -LRB-) (E :\)) (B \\) (N 8'$'\xc2\xa0''1\/2))' >in
    parse-to-trace --dump -f trees in | jq -r '.children[].word' >found
    printf '%s\n' '-LRB-' ':\)' "\\\\" '8'$'\xc2\xa0''1\/2' | cmp - found
}

@test "brackets: bare words are leaves, also alone" {
    printf '( ( a b ) c )\n7\n((a b)(c))\n' >in
    gives '[null,[null,"null:a","null:b"],"null:c"] "null:7" [null,[null,"null:a","null:b"],[null,"null:c"]]' \
        "$SHORT" -f brackets in
    refuses "in:1: '3' is outside" brackets '3\t( a b )\n'
}

@test "a bad tree is refused with its line" {
    refuses 'in:2: unbalanced brackets: one is still open' trees '(1 a)\n(1 (2 a)\n(1 b)\n'
    refuses 'in:2: unbalanced brackets: one closes' trees '(1 a)\n(1 (2 a)))\n'
    refuses 'is part of a word' trees '(SYM \\)\n'
    refuses "in:1: 'Title' is outside" trees 'Title\n(1 a)\n'
    refuses 'in:1: a pair of brackets is empty' trees '(())\n'
    refuses 'need -f brackets' trees '( ( a b ) c )\n'
}

@test "an unbalanced example does not take its neighbours with it" {
    survivors '[0,1] [2,3] [4,5]' trees '(1 a)\n(1 (2 a)\n(1 b)\n(1 (2 a)) (2 b))\n(1 c)\n'
    survivors '[0,1] [3,4]' trees '(1 a)\n(1 (2 a)\n(1 (2 b)))\n(1 c)\n'
    survivors '[1,2] [3,4]' trees '(1 (2\n(1 a)\n(1 (2 a\n(1 b)\n'
    survivors '[1,3]' trees '( (S\n   (A a))\n( (S\n   (B b)))\n( (S\n  (C c)))\n  (D d)))\n'
    survivors '[0,1] [2,3] [3,4]' brackets '( a b )\n( a b\n7\n( c d )\n'
    survivors '[1,2] [2,3] [4,5]' jsonl '{"a": [1,\n{"b": "}"}\n{"c": 2}\n{"d": "x\n[3]\n'
}

@test "a tree 100,000 deep and a line of megabytes are read" {
    awk 'BEGIN { for (i = 1; i < 1e5; i++) printf "(1 (2 a) "; printf "(2 b)"; for (i = 1; i < 1e5; i++) printf ")" }' >in
    [[ $(parse-to-trace -f trees --stats --json in | jq .depth.max) == 100000 ]]
    [[ $(parse-to-trace -f trees --dump in | tr -cd '{' | wc -c) == 199999 ]]
    [[ $(seq 300000 | paste -sd ' ' | parse-to-trace -f text --stats --json | jq .fields.tokens.lists.max) == 300000 ]]
}

@test "line ends, byte-order marks and gzip make no difference" {
    printf 'a b\n\nc é\n' >plain
    printf '\xef\xbb\xbfa b\r\n\r\nc é' >windows
    printf 'a b\r\rc é\r' >mac
    { head -c 5 windows | gzip && tail -c +6 windows | gzip; } >members
    for file in plain windows mac members; do
        gives '"a b" "" "c é"' .text -f text "$file"
    done
    { head -c 65535 /dev/zero | tr '\0' x && printf '\r\ny\r\n'; } >split-crlf
    gives '65535 1' '.text | length' -f text split-crlf
}

@test "other encodings and damaged gzip are named" {
    refuses 'in:2: byte 4 (0xE9) is not UTF-8; if the encoding is Latin-1' text 'ok\ncaf\xe9\n'
    refuses 'in:1: this is UTF-16' trees '\xff\xfe(\x00a\x00)\x00' --skip-bad
    refuses 'in:1: this starts with a NUL byte: it is UTF-16' csv 'a\x00\n\x00'
    survivors '[0,1] [2,4]' trees '(1 a)\n(1\n  (2 \xe9))\n(1 b)\n'
    seq 1000 | gzip >whole
    head -c -4 whole >short
    assert_fails 1 'short: the gzip data is cut short' parse-to-trace --dump --skip-bad -f text short
    { head -c -8 whole && printf 12345678; } >damaged
    assert_fails 1 'damaged: the gzip data is damaged' parse-to-trace --dump -f text damaged
    { cat whole && echo more; } >extra
    assert_fails 1 'other bytes follow' parse-to-trace --dump -f text extra
}

@test "a live pipe gets an answer for each line, plain or gzipped" {
    mkfifo questions answers
    for filter in cat gzip; do
        parse-to-trace --dump -f trees <questions >answers &
        exec {ask}>questions {hear}<answers
        for word in one two; do
            printf '(1 %s)\n\n' "$word" | "$filter" >&"$ask"
            read -r -t 20 answer <&"$hear"
            [[ $answer == *"\"$word\""* ]]
        done
        exec {ask}>&- {hear}<&-
        wait $!
    done
}

@test "conllu: children, roots, nulls and comments; ranges and empty nodes are no tokens" {
    { printf '# sent_id = s1\n# text = a = b\n' && row 1-2 ab _ 1 a 2 2 _ 0 2.1 e _ 3 'c d' 2 4 '#' 0; } >in
    gives '["s1","a = b",[1,3]]' '[.sent_id, .text, .roots]' -f conllu in
    gives '[1,"a",2,[]] [2,"_",0,[0,2]] [3,"c d",2,[]] [4,"#",0,[]]' '.tokens[] | [.id, .form, .head, .children]' -f conllu in
    gives '["_","X",null,"dep"]' '.tokens[0] | [.lemma, .upos, .xpos, .deprel]' -f conllu in
}

@test "conllu: faults name their line, and cost only their sentence" {
    refuses 'in:2: the heads form a cycle' conllu "$(row 1 a 0 2 b 3 3 c 2)"
    refuses 'in:2: token 2 has the head 3, but there are only 2' conllu "$(row 1 a 0 2 b 3)"
    refuses 'in:2: token 2 has the id 1; is a blank line missing' conllu "$(row 1 a 0 1 b 0)"
    refuses "in:1: the head 'x'" conllu "$(row 1 a x)"
    refuses 'in:1: this row has 3 columns' conllu '1\ta\ta\n'
    survivors '[0,1] [2,6]' conllu "$(row 1 a 0)\n\n$(row 1 a x 2 b 1)\n\n$(row 1 c 0)"
}

@test "conll: named columns, document marks, and no heads" {
    printf -- '-DOCSTART- -X- O\n# # O\nEU NNP B\n\nb _ O' >in
    gives '[1,"#","#","O",null,[]] [2,"EU","NNP","B",null,[]] [1,"b",null,"O",null,[]]' \
        '.tokens[] | [.id, .form, .xpos, .ner, .head, .children]' -f conll --columns form,xpos,ner in
    printf 'x a 2 more\nx b 0 more\n' >in
    gives '[[1],[0]]' '[.roots, .tokens[1].children]' -f conll --columns _,form,head in
    refuses '--columns' conll 'EU NNP B\n'
}

@test "parents: dependencies with relations, and constituents" {
    echo 'a b c' >toks
    echo '2 0 2' >parents
    echo 'x root y' >rels
    echo '4 4 5 5 0' >cparents
    gives '["a","x",[]] ["b","root",[0,2]] ["c","y",[]]' '.tokens[] | [.form, .deprel, .children]' -f parents toks parents rels
    gives '[[4],["a","b","c",null,null],[[],[],[],[0,1],[2,3]]]' '[.roots, [.tokens[].form], [.tokens[].children]]' \
        -f parents toks cparents
    for case in '2 0:2 parents for the 3 tokens' '2 0 2 2:4 parents for the 3 tokens' '2 1 0:the heads form a cycle'; do
        echo "${case%:*}" >wrong
        assert_fails 1 "wrong:1: ${case#*:}" parse-to-trace --dump -f parents toks wrong
    done
    cat parents parents >twice
    assert_fails 1 'twice:2: the files have unequal counts' parse-to-trace --dump -f parents toks twice
}

@test "text: chunks have equal numbers of tokens, and lose nothing" {
    printf 'a b c\nd e\n' >one
    printf 'f g\n' >two
    gives '["a","b","c"] ["d","e"] ["f","g"]' .tokens -f text --chunks 3 one two
    gives '["one",1] ["one",2] ["two",1]' '[.file, .line]' --with-ids -f text --chunks 3 one two
    parse-to-trace --dump -f text --chunks 2 one two | jq -j .text | cmp - <(cat one two)
    printf '岛豺含\n' >unspaced
    gives '"岛豺" "含\n"' .text -f text --chunks 2 unspaced
    assert_fails 1 '4 characters cannot be cut into 5' parse-to-trace --dump -f text --chunks 5 unspaced
}

@test "csv: quoting, and the dialects of spreadsheets" {
    printf 'a,b\n1,"x, ""y""\nz"\n\n,2"\n' >in
    gives '{"a":"1","b":"x, \"y\"\nz"} {"a":"","b":"2\""}' . -f csv in
    for text in 'a;b\n1;x,y\n;\n' 'sep=;\na;b\n1;x,y' 'a\tb\n1\tx,y' '"a"\t"b"\n1\t"x,y"' 'a, b\n1, "x,y"' ',a,b,\n0,1,"x,y",'; do
        printf '%b' "$text" >in
        gives '{"a":"1","b":"x,y"}' . -f csv in
        gives '{"a":"1","b":"x,y"}' . -f tsv in
    done
    survivors '[0,2] [2,4] [3,5]' csv 'a,b\n1,2\n1,"open\n3,4\n5,"six"\n'
}

@test "tsv: quotes are text, and rows must fit the header" {
    printf '"a\t007\tz\n' >in
    gives '{"x":"\"a","y":"007"}' . -f tsv --columns x,y,_ in
    refuses 'in:3: this row has 1 column, but the header on line 1 has 2' tsv 'a\tb\n1\t2\n3\n'
    refuses 'is that line a title?' tsv 'Scores\na\tb\n'
    refuses 'is that line a title?' csv 'Scores,\na,b\n'
    refuses "in:1: the header names 'a' twice" csv 'a,a\n1,2\n'
}

@test "jsonl: values on one line or many, up to the depth limit" {
    printf '{"a": [1, 2.5e0], "b": "\\u00e9]"}\n\n7\n[\n{"c": null},\n{"c": true}\n]\n' >in
    gives '{"a":[1,2.5],"b":"é]"} 7 [{"c":null},{"c":true}]' . -f jsonl in
    refuses 'in:3: bad JSON' jsonl '{\n  "a": 1,\n  "b": None\n}\n'
    refuses 'in:1: JSON may nest only' jsonl "$(printf '[%.0s' {1..3000})$(printf ']%.0s' {1..3000})"
}

make_graphs() {
    mkdir -p g
    printf '%s\n' 1 1 1 2 3 3 >g/X_graph_indicator.txt
    printf '%s\n' '1, 2' '2, 1' '1, 3' '6, 5' >g/X_A.txt
    printf '%s\n' 7 8 9 10 >g/X_edge_labels.txt
    printf '%s\n' 1 -1 1 >g/X_graph_labels.txt
    printf ' %s, 0.5\n' 1 2 3 4 5 6 | gzip >g/X_node_attributes.txt.gz
}

@test "tu: nodes, edges and labels, in whatever order the rows come" {
    local shape='[.label, (.nodes[] | [.features[0], .neighbors, [.edges[].label]])]'
    local expected='["1",[1,[1,2],["7","9"]],[2,[0],["8"]],[3,[],[]]] ["-1",[4,[],[]]] ["1",[5,[],[]],[6,[0],["10"]]]'
    make_graphs
    gives "$expected" "$shape" -f tu g
    printf '%s\n' '6.0e+00 5.0e+00' '1;2' '2,1' '1,3,' >g/X_A.txt
    printf '%s\n' 10 7 8 9 >g/X_edge_labels.txt
    gives "$expected" "$shape" -f tu g/
    printf '%s\n' 2 1 2 >g/X_graph_indicator.txt
    echo '3, 1' >g/X_A.txt
    rm g/X_*_labels.txt g/X_node_attributes.txt.gz
    gives '[null,[null,[],[]]] [null,[null,[],[]],[null,[0],[null]]]' "$shape" -f tu g
}

@test "tu: files that do not match are refused" {
    local file text message
    while IFS='|' read -r file text message; do
        make_graphs
        printf '%b' "$text" >"g/X_$file.txt"
        assert_fails 1 "X_$file.txt:$message" parse-to-trace --dump -f tu g
        rm -r g
    done <<'END'
A|1, 2\n3, 4\n|2: the nodes 3 and 4 are not of one graph
A|6, 7\n|1: the nodes 6 and 7 are not of one graph
A|0, 1\n|1: expected two nodes' numbers, counted from 1
graph_labels|1\n2\n|2: the file ends here, but there are more graphs
edge_labels|1\n2\n3\n4\n5\n|5: the file has more lines than there are edges
node_attributes|1, 2\n1\n|2: this line has 1 attributes
node_attributes|nan\n|1: 'nan' is not a finite number
END
    assert_fails 1 'a TU folder has one file NAME_A.txt' parse-to-trace --dump -f tu .
}

@test "hdf5: ragged arrays, outputs, and a row for each example" {
    "$PYTHON" - <<'END'
import h5py
with h5py.File("in.h5", "w") as f:
    f["outputs/x/values"] = [[1.5, 2], [3, 4], [5, 6]]
    f["outputs/x/offsets"] = [0, 2, 2, 3]
    f["words/values"] = ["a", "é"]
    f["words/offsets"] = [0, 0, 1, 2]
    f["h0"] = [[1, 2], [3, 4], [5, 6]]
END
    gives '[[[1.5,2],[3,4]],[],[1,2]] [[],["a"],[3,4]] [[[5,6]],["é"],[5,6]]' '[.x, .words, .h0]' -f hdf5 in.h5
    assert_fails 1 'this is an HDF5 file' parse-to-trace --dump -f jsonl in.h5
}

@test "fields are zipped, stay in step past a bad one, and must have equal counts" {
    printf '(1 a)\n(1\n' >first
    printf '(1 c)\n' >second
    printf '%s\n' 1 2 3 >scores
    gives '["a",1] ["c",3]' '[.tree.word, .score]' --skip-bad --field tree=trees:first,second --field score=jsonl:scores
    assert_fails 1 'unequal counts: tree (second) ends after 1 examples, but score (scores) has more' \
        parse-to-trace --dump --field score=jsonl:scores --field tree=trees:second
    assert_fails 2 'NAME=FORMAT:FILE' parse-to-trace --dump --field scores
    assert_fails 2 "names 'a' twice" parse-to-trace --dump --field a=text:scores --field a=text:scores
}

@test "files as other tools write them give their known counts" {
    need_shared
    local nodes='[length, ([.. | objects] | length)]' tokens='[length, (map(.tokens | length) | add)]'
    local file expected format columns
    cd "$PLEAT_SHARED/data/wild"
    while read -r file expected format columns; do
        echo "$file"
        [[ $(parse-to-trace --dump -f "$format" ${columns:+--columns "$columns"} "$file" |
            jq -sc "$([[ $format == conll* ]] && echo "$tokens" || echo "$nodes")") == "$expected" ]]
    done <<'END'
wsj_0003.mrg [30,1472] trees
stanford-first2.mrg [2,35] trees
banner.mrg [2,35] trees
parentheses.mrg [1,7] trees
berkeley.mrg [10,460] trees
charniak.mrg [10,455] trees
opennlp.parse [4,241] trees
nospace.trees [2,99] trees
zh-threetrees.txt [3,181] trees
icepahc-voggur.psd [130,3913] trees
empty-nodes.conllu [1,6] conllu
tanl.conllu [3,12] conllu
vi-spaces.conllu [51,532] conllu
de-no-final-newline.conllu [2,25] conllu
cs-no-comments.conllu [16,329] conllu
en-crlf.conllx [10,178] conll
da-six-columns.conllx [2,34] conll
conll2009-en.conll [2,40] conll id,form,lemma,_,xpos,_,feats,_,head,_,deprel
conll2000-chunks.txt [3,93] conll form,xpos,chunk
conll2003-en.txt [2,11] conll form,xpos,chunk,ner
conll2002-nl.txt [2,45] conll form,xpos,ner
flare.json [1,252] jsonl
sst-nested.jsonl [20,864] jsonl
END
    gives '[77,254]' '[.nodes, .links | length]' -f jsonl miserables.json
    gives '[34,78]' '[.nodes, .edges | length]' -f jsonl karate.json
    assert_fails 1 'Latin-1' parse-to-trace --dump -f trees cess-latin1.tbf
    iconv -f LATIN1 -t UTF-8 cess-latin1.tbf | gives 65 '[.. | objects] | length' -f trees
}

@test "the public data sets give their known counts" {
    need_shared
    cd "$PLEAT_SHARED/data"
    counts() {
        [[ $(parse-to-trace --stats --json "${@:3}" | jq -c "[.examples, (.fields as \$f | $2)]") == "$1" ]]
    }
    # shellcheck disable=SC2016
    {
        counts '[1101,21274,28]' '$f["children.word"].strings, .depth.max' -f trees sst/dev.txt.gz
        counts '[2001,25147,11]' '$f.tokens.lists.total, .depth.max' -f conllu ud/en_ewt-ud-dev.conllu.gz
        counts '[3370,389672]' '$f.tokens.lists.total' -f text text/ptb.char.valid.txt.gz
        counts '[188,3371,7442,63]' '$f.nodes.lists.total, $f["nodes.edges"].lists.total, $f.label.labels["-1"]' -f tu mutag
        counts '[1113,43471,162088]' '$f["nodes.features", "nodes.neighbors"].numbers.count' -f tu proteins
        counts '[10000,10]' '$f.label.labels | length' -f tsv --columns label,tree listops/test_d20s.tsv.gz
        counts '[500,18768]' '$f["a.tokens"].lists.total + $f["b.tokens"].lists.total' \
            --field a=parents:sick/dev/a.toks,sick/dev/a.cparents --field b=parents:sick/dev/b.toks,sick/dev/b.cparents
    }
}
