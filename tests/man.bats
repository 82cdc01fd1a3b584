#!/usr/bin/env bats
# Holds the manual to what the tools do.
load common

# The `.Bd -literal` blocks that follow a line `.\" run`, with roff's escapes undone.
examples_of() {
    awk '/^\.Ed/ { inside = 0 } inside; marked && /^\.Bd -literal/ { inside = 1 } { marked = $0 == ".\\\" run" }' "$1" |
        unescape_roff
}

# A tool's help, and that of each subcommand that it shows in use.
help_of() {
    local command
    "$1" --help
    for command in $("$1" --help | grep -oE "\b$1 [a-z]+\b" | cut -d' ' -f2 | sort -u); do
        "$1" "$command" --help 2>/dev/null || true
    done
}

@test "the examples in every man page run" {
    local page name failed=''
    for page in "$ROOT"/man/*.[1-8]; do
        name=${page##*/}
        mkdir "$name"
        examples_of "$page" >"$name.sh"
        (cd "$name" && bash -euxo pipefail "../$name.sh") >"$name.log" 2>&1 </dev/null && continue
        failed+=" $name"
        tail -n 20 "$name.log" | sed "s/^/$name: /"
    done
    [[ ! $failed ]]
}

@test "every tool has a man page with examples that run" {
    local source page failed=''
    for source in "$ROOT"/tools/*.c; do
        page=$ROOT/man/$(basename "$source" .c).1
        [[ -f $page && $(examples_of "$page") ]] || failed+=" ${page##*/}"
    done
    echo "missing, or without examples:$failed"
    [[ ! $failed ]]
}

@test "every option in a tool's help is in its man page" {
    local source tool option failed=''
    for source in "$ROOT"/tools/*.c; do
        tool=$(basename "$source" .c)
        help_of "$tool" | sed -nE 's/^ +(-., )?--([a-z0-9-]+).*/\2/p' | sort -u >options
        [[ -s options ]]
        unescape_roff <"$ROOT/man/$tool.1" >page
        while read -r option; do
            grep -qE -- "(Fl -|Fl .* , -|Fl Fl |--)$option([^a-z0-9-]|\$)" page || failed+=" $tool --$option,"
        done <options
    done
    echo "not in the manual:$failed"
    [[ ! $failed ]]
}

@test "the README's model and commands run" {
    fenced() { awk -v language="$1" -v wanted="$2" '/^```/ { inside = $0 == "```" language && ++seen == wanted; next } inside' "$ROOT/README.md"; }
    fenced python 1 >tree.pleat
    printf '%s\n' '(3 (2 It) (4 works))' '(3 (2 It) (3 helps))' | tee train.txt >test.txt
    fenced sh 2 | bash -euo pipefail >classes
    [[ $(jq -sc add classes) == "[3,3]" && -s profile.html ]]
}
