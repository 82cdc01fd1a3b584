#!/usr/bin/env bats
# Which strings `checkpoint init` and `parse-to-trace --stats` find, and how often.
load common

# init_with RULES BODY: a model whose main(x) has this body, on two examples. Prints its words in order.
init_with() {
    cat >words.pleat <<END
input jsonl
vocab words $1
param embed[words, 2]
cell step(word: words, h: [2]) { return tanh(embed[word] + h) }
cell steps[n](all: words[n]) { return sum(embed[all], 0) }
def main(x) {
    h = step("start", zeros(2))
    $2
    loss sum(h)
}
END
    printf '%s\n' '{"tokens": ["a", "b", "a", "c"]}' '{"tokens": ["d", "e", "b", "a"]}' >data.jsonl
    parse-to-trace -m words.pleat data.jsonl -o data.h5
    checkpoint init data.h5 -o start.h5
    inspect --tensor words start.h5 | tr -d '"' | xargs
}

@test "words are counted past reads, whichever way those would go" {
    local body
    while read -r body; do
        [[ $(init_with "" "$body") == "<unk> a b start c d e" ]] || { echo "$body" && false; }
    done <<'END'
for t in x.tokens { h = step(t, h); if h[0] > 0.999 { break } }
for t in x.tokens { h = step(t, h); if float(h[0]) < 5 { break } }
for t in x.tokens { if h[0] > 0.5 { break }; if not h[1] > 0.5 { break }; h = step(lower(t), h) }
while h[0] < 3 { h = h + 1 }; for t in x.tokens { h = step(t, h) }
if epoch > 2 { for t in x.tokens { h = step(t, h) } }
if h[0] > 0.5 { h = steps(x.tokens) }
END
    [[ $(init_with "" 'h = step(x.tokens[int(argmax(h))], h)') == "<unk> a b start c d e" ]]
}

@test "--stats counts unknown words past reads" {
    init_with "min 2" 'for t in x.tokens { h = step(t, h); if h[0] > 0.999 { break } }'
    parse-to-trace -c start.h5 --stats --json data.jsonl | jq -e '.vocabularies.words | .lookups == 10 and .unknown == 3'
}

@test "a string that is collected counts that often, however often it is looked up" {
    local thrice='for t in x.tokens { h = step(t, step(t, step(t, h))) }'
    [[ $(init_with "min 3" "$thrice") == "<unk> a b c d e" ]]
    [[ $(init_with "min 3" "collect(words, x.tokens); $thrice") == "<unk> a" ]]
    [[ $(init_with "min 2" "collect(words, x.tokens); $thrice; if h[0] > 0 { pass }") == "<unk> a b start" ]]
}
