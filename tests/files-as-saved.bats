#!/usr/bin/env bats
# Files as Python, pandas, h5py and corpora have them. No value may be shifted, rounded or dropped in silence.
load common
load readers

# model TEXT: writes m.pleat, whose main has this body.
model() {
    printf 'input jsonl\nparam w[1]\ndef main(e) {\n%s\n}\n' "$1" >m.pleat
}

# prepare OPTION...: traces `in` with that model.
prepare() {
    parse-to-trace -m m.pleat in "$@" -o traces.h5 && checkpoint init traces.h5 -o model.h5
}

@test "all that json.dumps writes comes back, through --dump and --keep, also after a pause" {
    "$PYTHON" - >in <<'END'
import json
for x in [1700000000000000001, 1700000000000000002, -2**63, 2**63, 2**64 - 1, 2**64 + 1, -10**30 - 7, 0.1 + 0.2, 5e-324,
          float("nan"), float("-inf"), "\U0002d800\U0001f600\x9b", {"": [[], {}]}]:
    print(json.dumps({"id": x}))
END
    parse-to-trace -f jsonl --dump in >dumped
    model 'if w[0] < 9 { output same = [e] }'
    prepare --keep id
    run-forward -c model.h5 traces.h5 --json >lines
    run-forward -c model.h5 traces.h5 -o results.h5
    in_h5 results.h5 '
        import json
        read = lambda name, part: [json.dumps(part(json.loads(line))) for line in open(name)]
        given = read("in", lambda e: e["id"])
        assert read("dumped", lambda e: e["id"]) == given
        assert read("lines", lambda e: e["fields"]["id"]) == given
        assert read("lines", lambda e: e["outputs"]["same"][0][0]["id"]) == given
        stored = list(f["fields/id"].asstr())
        assert [json.dumps(json.loads(x)) for x in stored[:11]] == given[:11]'
    refuses 'in:1: bad JSON at column 4: a string holds \u0000' jsonl '{"a\\u0000b": 1}'
}

@test "a file that is one array, or a table by columns, is named as such when the model fails" {
    model 'output y = e.y'
    printf '[\n {"y": 1},\n {"y": 2}\n]\n' >in
    assert_fails 1 "one JSON array of 2 items; to make an example of each, use jq -c '.[]'" prepare
    model 'output y = e.y + 1'
    echo '{"y":{"0":1,"1":2}}' >in
    assert_fails 1 'orient="records", lines=True' prepare
}

@test "column files: declared columns, comments, hashtags, spaces and missing heads" {
    printf '# global.columns = ID FORM UPOS NE\n1\tOslo\tPROPN\tB-LOC\n\n# global.columns = FORM NE\nx\tO\n' >in
    gives '["Oslo","PROPN","B-LOC",null] ["x",null,"O",null]' '.tokens[] | [.form, .upos, .ne, .lemma]' -f conllu in
    refuses 'in:2: this row has 3 columns, but global.columns names 2' conllu '# global.columns = ID FORM\n1\ta\tb\n'
    refuses "in:1: global.columns names 'form' twice" conllu '# global.columns = FORM FORM\n'
    printf '# id 12ab\tdomain=en\n#two words\nOslo\tB\n\n#sunny\tO\n#\tO\n \tO\n\n#\tB\n\n' >in
    printf '# id 3 domain=en\n# a longer remark\n# O\n  O\nx O\n' >>in
    gives '["Oslo"] ["#sunny","#"," "] ["#"] ["#"," ","x"]' '[.tokens[].form]' -f conll --columns form,ner in
    printf 'a 0\n, _\nb 1\n' >in
    gives '[[0],[0,null,1],[2]]' '[.roots, [.tokens[].head], .tokens[0].children]' -f conll --columns form,head in
}

@test "tsv: the quoting of Python's csv module is undone, and other quotes are text" {
    "$PYTHON" - <<'END'
import csv, json
texts = ['she said "no" twice', '"', '"all"', "a\tb", "one\ntwo\n\nfour", '"a\n"b', "", "plain"]
rows = [dict(a=t, b="x", c="y") for t in texts] + [dict(a="x", b=t, c=u) for t in texts for u in texts]
with open("in", "w") as f:
    writer = csv.DictWriter(f, "abc", delimiter="\t", lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
open("expected", "w").writelines(json.dumps(row) + "\n" for row in rows)
END
    parse-to-trace --dump -f tsv in | jq -c . | cmp - <(jq -c . expected)
    printf 'a\tb\n1\t"open\n2\tclosed"\n3\t"both"\n"x\ty"\n4\t""\n' >in
    gives '"\"open" "closed\"" "\"both\"" "y\"" "\"\""' .b -f tsv in
}

@test "parse reads the Python lists in a table's cells" {
    "$PYTHON" - >in <<'END'
import csv, sys, numpy
cells = [["a", "it's", "'\"", "\xa0\U000e0001\\"], [1.5, None, True, (2,)], {"k": []}, numpy.array(["a", "b"]), '["\\u00e9"]']
csv.writer(sys.stdout).writerows([["x"]] + [[cell] for cell in cells])
END
    model 'output x = {x: parse(e.x, "jsonl")}'
    prepare -f csv
    run-forward -c model.h5 traces.h5 --json | jq -ac '.outputs.x[0].x' >found
    cmp found - <<'END'
["a","it's","'\"","\u00a0\udb40\udc01\\"]
[1.5,null,true,[2]]
{"k":[]}
["a","b"]
["\u00e9"]
END
}

@test "hdf5: rows of their own lengths, tables of strings, compound types, and all digits" {
    in_h5 in.h5 '
        f.create_dataset("rows", (2,), h5py.vlen_dtype("i4"))[0] = [1, 2, 3]
        f["padded/values"], f["padded/offsets"], f["padded/lengths"] = [1, 2, 0, 3, 0, 0], [0, 3, 6], [2, 1]
        f["packed/values"], f["packed/lengths"] = ["a", "b", "c"], [1, 2]
        f["words"] = [["a", "b"], ["c", ""]]
        f["pair"] = np.array([(1, b"x"), (2, b"y")], [("n", "i2"), ("s", "S1")])
        f["id"], f["real"] = [1700000000000000001, 1700000000000000002], [0.1, 1e300]'
    gives '[[1,2,3],[1,2],["a"],["a","b"],1,"x",0.1] [[],[3],["b","c"],["c",""],2,"y",1e+300]' \
        '[.rows, .padded, .packed, .words, .["pair/n"], .["pair/s"], .real]' -f hdf5 in.h5
    parse-to-trace --dump -f hdf5 in.h5 | grep -c '"id":1700000000000000002'
    in_h5 in.h5 'f.create_dataset("refs", (2,), h5py.ref_dtype)'
    assert_fails 1 '/refs has a type or rank that is not read' parse-to-trace --dump -f hdf5 in.h5
    in_h5 in.h5 'f["padded/lengths"][1] = 4'
    assert_fails 1 '/padded/lengths puts example 1 outside the rows' parse-to-trace --dump -f hdf5 in.h5
}

@test "binary files are named, also with --skip-bad" {
    "$PYTHON" -c 'import numpy, pickle, tarfile, zipfile
numpy.save("npy", [1.5])
pickle.dump(["a"], open("pickle", "wb"))
zipfile.ZipFile("zip", "w").write("pickle")
with tarfile.open("tar", "w:gz") as t: t.add("pickle")
numpy.arange(99.0).tofile("raw")'
    printf 'PAR1\x15\x04\x15\n\x15\x00\xff' >parquet
    for case in 'npy.npy:a NumPy array, which is binary; tables are read as csv, tsv, jsonl or hdf5' \
        'pickle:a pickle' 'parquet:a Parquet file' 'tar:a tar archive' 'raw:binary data'; do
        assert_fails 1 "this is ${case#*:}" parse-to-trace --dump --skip-bad -f text "${case%%:*}"
    done
    assert_fails 1 'unpack it' parse-to-trace --dump -f tu zip
}

@test "control characters from the data never reach the terminal" {
    printf '%s\n' '{"x": "a\u001b[2J\u009b\r"}' >in
    printf 'a\033[2J\xc2\x9b\n' >tree
    assert_fails 1 "'a\x1b[2J\xc2\x9b' is outside" parse-to-trace --dump -f trees tree
    model 'output x = e.x'
    prepare
    run-forward -c model.h5 traces.h5 -o results.h5
    [[ $(inspect --tensor x results.h5) == 'a\x1b[2J\xc2\x9b\x0d' ]]
    [[ $(inspect --tensor x --json results.h5) == '["a\u001b[2J\u009b\u000d"]' ]]
}

@test "an output's column widens as its rows need, in a file and in a stream" {
    model 'output a = e[0]; output b = e[1]; output c = e[2]; output d = "x" * 2000'
    { yes '[5, 0.1, [1, 2]]' | head -n 600 || true; } >in
    printf '%s\n' '[123456789, 123456789, [123456789, 2]]' '[0.5, 1700000000000000001, null]' '[1, 0.1, [3, 4]]' >>in
    prepare
    run-forward -c model.h5 traces.h5 -b 1 -o one.h5
    run-forward -c model.h5 traces.h5 -b 1000 -o all.h5
    run-forward -c model.h5 traces.h5 -b 7 | inspect --pack -o piped.h5
    cmp one.h5 all.h5
    cmp one.h5 piped.h5
    in_h5 one.h5 '
        assert list(f["outputs/a/values"][599:]) == [5, 123456789, 0.5, 1]
        assert list(f["outputs/b/values"].asstr()[599:]) == ["0.1", "123456789", "1700000000000000001", "0.1"]
        assert list(f["outputs/c/values"].asstr()[599:]) == ["[1,2]", "[123456789,2]", "null", "[3,4]"]'
}

@test "with --skip-bad, an unfinished line on a live pipe is reported without waiting for another" {
    mkfifo questions answers
    for case in 'jsonl:{"a": [1' 'trees:(2 (1 a)' $'csv:a\n"open'; do
        parse-to-trace --dump --skip-bad -f "${case%%:*}" <questions 2>answers &
        exec {ask}>questions {hear}<answers
        printf '%s\n' "${case#*:}" >&"$ask"
        read -r -t 20 answer <&"$hear"
        [[ $answer == *"skipped standard input"* ]]
        exec {ask}>&-
        cat <&"$hear"
        exec {hear}<&-
        wait $!
    done
}

@test "stored results show a metric's formula, as run-forward does" {
    model 'metric share = total(e) / total(4)'
    echo 1 >in
    prepare
    [[ $(run-forward -c model.h5 traces.h5 | inspect --example 0 --json | jq -c .metrics) == '{"share":0.25}' ]]
}

@test "tables: commas among semicolons, and an index that is data" {
    printf '%s\n' 'name;price, EUR' 'x;1,5' >in
    gives '{"name":"x","price, EUR":"1,5"}' . -f csv in
    gives '["1,000","red;blue"]' '[.n, .p]' -f csv --columns n,p <(echo '"1,000",red;blue')
    gives '{"index":"good","y":"1"} {"index":"7","y":"2"}' . -f csv <(printf '%s\n' ,y good,1 7,2)
}

@test "hdf5: an array beside a group's values is cut up with them, and one of six axes is an error" {
    in_h5 in.h5 'f["s/values"], f["s/tags"], f["s/offsets"] = [1, 2, 3], [4, 5, 6], [0, 1, 3]'
    gives '[[1],[4]] [[2,3],[5,6]]' '[.s, .["s/tags"]]' -f hdf5 in.h5
    in_h5 in.h5 'f["x"] = np.zeros((2, 1, 1, 1, 1, 2))'
    assert_fails 1 '/x has a type or rank that is not read' parse-to-trace --dump -f hdf5 in.h5
}
