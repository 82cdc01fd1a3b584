"""Each bundled model for one example in plain NumPy, in float64. `p` holds its weights and `k` its constants."""

import itertools
import math

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def relu(x):
    return np.maximum(x, 0)


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


def join(*vectors):
    return np.concatenate(vectors)


def average(vectors, size):
    return np.mean(vectors, axis=0) if vectors else np.zeros(size)


def surprise(logits, label):
    return -np.log(softmax(logits)[label])


def judge(run, logits, label, metric="accuracy"):
    run.loss += surprise(logits, label)
    run.metric(metric, logits.argmax() == label)


def lstm(w, b, x, h, c):
    i, f, g, o = np.split(w @ join(x, h) + b, 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def read_sequence(w, b, xs):
    h = c = np.zeros(len(b) // 4)
    hs = []
    for x in xs:
        h, c = lstm(w, b, x, h, c)
        hs.append(h)
    return hs, c


def compose(p, left, right, forget_bias=0):
    i, fl, fr, o, u = np.split(p.inner_w @ join(left[0], right[0]) + p.inner_b, 5)
    c = sigmoid(i) * np.tanh(u) + sigmoid(fl + forget_bias) * left[1] + sigmoid(fr + forget_bias) * right[1]
    return sigmoid(o) * np.tanh(c), c


def classify_nodes(run, p, tree, leaf, inner):
    def encode(node):
        if node["children"]:
            state = inner(*(encode(child)[0] for child in node["children"]))
        else:
            state = leaf(p.leaf_w @ p.embed[run.entry("words", node["word"])] + p.leaf_b)
        logits = p.out_w @ state[0] + p.out_b
        run.output("logits", logits)
        if "label" in node:
            judge(run, logits, int(node["label"]), "node_accuracy")
        return state, logits.argmax()

    guess = encode(tree)[1]
    run.output("class", guess)
    if "label" in tree:
        run.metric("root_accuracy", guess == int(tree["label"]))


def treelstm(run, p, k, tree):
    def leaf(gates):
        i, o, u = np.split(gates, 3)
        c = sigmoid(i) * np.tanh(u)
        return sigmoid(o) * np.tanh(c), c

    classify_nodes(run, p, tree, leaf, lambda left, right: compose(p, left, right))


def tree_gru(run, p, k, tree):
    def inner(left, right):
        (hl,), (hr,) = left, right
        rl, rr, zl, zr = np.split(sigmoid(p.gate_w @ join(hl, hr) + p.gate_b), 4)
        new = np.tanh(p.new_w @ join(rl * hl, rr * hr) + p.new_b)
        return ((zl * hl + zr * hr + (2 - zl - zr) * new) / 2,)

    classify_nodes(run, p, tree, lambda total: (np.tanh(total),), inner)


def dynamic_rnn(run, p, k, example):
    h = example["h0"]
    for t, x in enumerate(example["x"]):
        h = sigmoid(x @ p.w + h @ p.u)
        run.output("h", h)
        if "target" in example:
            run.loss += ((h - example["target"][t]) ** 2).sum() / 2


def lstm_block(run, p, k, example):
    cs, h = np.array(example["cs0"]), example["h0"]
    for t, x in enumerate(example["x"]):
        i, ci, f, o = np.split(join(x, h) @ p.w + p.b, 4)
        i, f, ci = sigmoid(i + p.wci * cs), sigmoid(f + k.FORGET_BIAS + p.wcf * cs), np.tanh(ci)
        cs = i * ci + f * cs
        cs = cs + run.hold(np.clip(cs, -k.CELL_CLIP, k.CELL_CLIP) - cs)
        o, co = sigmoid(o + p.wco * cs), np.tanh(cs)
        h = o * co
        for name, row in dict(i=i, cs=cs, f=f, o=o, ci=ci, co=co, h=h).items():
            run.output(name, row)
        if "target" in example:
            run.loss += ((h - example["target"][t]) ** 2).sum() / 2


def predict_symbol(run, logits, symbol):
    entry = run.entry("symbols", symbol)
    run.loss += surprise(logits, entry)
    run.metric("bits", surprise(logits, entry) / np.log(2))
    return entry


def language_model(run, p, k, text, example):
    h, c = (np.array(example.get(name, np.zeros((len(p.lstm_b), k.H)))) for name in "hc")
    for t, symbol in enumerate(text):
        if t % k.BPTT == 0:
            h, c = run.hold(h), run.hold(c)
        x = p.embed[predict_symbol(run, p.out_w @ h[-1] + p.out_b, symbol)]
        for layer in range(len(h)):
            h[layer], c[layer] = lstm(p.lstm_w[layer], p.lstm_b[layer], x, h[layer], c[layer])
            x = h[layer].copy()
    run.output("next", run.string("symbols", (p.out_w @ h[-1] + p.out_b).argmax()))
    for layer in range(len(h)):
        run.output("h", h[layer])
        run.output("c", c[layer])


def word_lm(run, p, k, example):
    language_model(run, p, k, example["tokens"], example)


def char_lstm(run, p, k, example):
    language_model(run, p, k, example["text"], example)


def tag(run, p, states, sentence):
    for h, token in zip(states, sentence["tokens"]):
        logits = p.out_w @ h + p.out_b
        run.output("tag", run.string("tags", logits.argmax()))
        if "upos" in token:
            judge(run, logits, run.entry("tags", token["upos"]))


def lstm_tagger(run, p, k, sentence):
    xs = [p.embed[run.entry("words", token["form"])] for token in sentence["tokens"]]
    lower, _ = read_sequence(p.lower_w, p.lower_b, xs)
    tag(run, p, read_sequence(p.upper_w, p.upper_b, lower)[0], sentence)


def bilstm_tagger(run, p, k, sentence):
    def represent(word):
        xs = [p.char_embed[run.entry("letters", letter)] for letter in word]
        ending = read_sequence(p.char_forward_w, p.char_forward_b, xs)[0][-1]
        beginning = read_sequence(p.char_backward_w, p.char_backward_b, xs[::-1])[0][-1]
        return join(p.word_embed[run.entry("words", word.lower())], ending, beginning)

    xs = [represent(token["form"]) for token in sentence["tokens"]]
    tag(run, p, both_ways(p, "", xs), sentence)


def both_ways(p, suffix, xs):
    forward, _ = read_sequence(getattr(p, f"forward{suffix}_w"), getattr(p, f"forward{suffix}_b"), xs)
    backward, _ = read_sequence(getattr(p, f"backward{suffix}_w"), getattr(p, f"backward{suffix}_b"), xs[::-1])
    return np.array([*map(join, forward, backward[::-1])])


def bilstm_crf(run, p, k, sentence):
    """Every path is scored by itself."""
    if not (tokens := sentence["tokens"]):
        return
    emissions = both_ways(p, "", [p.embed[run.entry("words", token["form"])] for token in tokens]) @ p.out_w.T + p.out_b
    paths = np.indices([len(p.first)] * len(tokens)).reshape(len(tokens), -1).T
    scores = emissions[range(len(tokens)), paths].sum(1) + p.transition[paths[:, 1:], paths[:, :-1]].sum(1)
    scores += p.first[paths[:, 0]] + p.last[paths[:, -1]]
    guesses = [run.string("tags", tag) for tag in paths[scores.argmax()]]
    for guess in guesses:
        run.output("tag", guess)
    if "upos" in tokens[0]:
        gold = [run.entry("tags", token["upos"]) for token in tokens]
        run.loss += surprise(scores, (paths == gold).all(1).argmax())
        for guess, token in zip(guesses, tokens):
            run.metric("accuracy", guess == token["upos"])


def biaffine_parser(run, p, k, sentence):
    tokens, n = sentence["tokens"], len(sentence["tokens"])
    words = p.word_embed[[run.entry("words", token["form"].lower()) for token in tokens]]
    xs = np.hstack([words, p.tag_embed[[run.entry("tags", str(token.get("upos"))) for token in tokens]]])
    roles = both_ways(p, 2, both_ways(p, 1, xs)) @ p.role_w.T + p.role_b
    child, head, below, above = np.split(np.maximum(roles, 0.1 * roles), np.cumsum([k.ARC, k.ARC, k.LABEL]), 1)
    arcs = np.log([softmax(head @ (c @ p.arc_w + p.arc_b)) for c in child])

    def labels(i, j):
        return p.pair_w @ above[j] @ below[i] + p.label_w @ join(below[i], above[j]) + p.label_b

    heads = {(root := arcs.diagonal().argmax()): root}
    while len(heads) < n:
        heads.update([max(itertools.product(set(range(n)) - set(heads), heads), key=lambda arc: arcs[arc])])
    for i, token in enumerate(tokens):
        guess = 0 if i == root else heads[i] + 1, run.string("relations", labels(i, heads[i]).argmax())
        run.output("head", guess[0])
        run.output("deprel", guess[1])
        if "head" in token:
            j = token["head"] - 1 if token["head"] else i
            run.loss += surprise(labels(i, j), run.entry("relations", token["deprel"])) - arcs[i, j]
            run.metric("uas", guess[0] == token["head"])
            run.metric("las", guess == (token["head"], token["deprel"]))


def transformer_tagger(run, p, k, sentence):
    def normalised(x):
        return (x - x.mean()) / np.sqrt(x.var() + 1e-5)

    xs = [p.embed[run.entry("words", token["form"])] + at for token, at in zip(sentence["tokens"], p.position)]
    for qkv, mix, up, up_b, down, gain in zip(p.qkv_w, p.mix_w, p.up_w, p.up_b, p.down_w, p.gain):
        parts = np.reshape([qkv @ (gain[0] * normalised(x)) for x in xs], (len(xs), 3, 4, k.H // 4))
        for i, x in enumerate(xs):
            heads = zip(parts[i, 0], parts[:, 1].swapaxes(0, 1), parts[:, 2].swapaxes(0, 1))
            x = x + mix @ join(*(softmax(keys @ q / np.sqrt(len(q))) @ values for q, keys, values in heads))
            hidden = up @ (gain[1] * normalised(x)) + up_b
            xs[i] = x + down @ [h * (1 + math.erf(h / math.sqrt(2))) / 2 for h in hidden]
    for x, token in zip(xs, sentence["tokens"]):
        logits = p.out_w @ normalised(x)
        run.output("tag", run.string("tags", logits.argmax()))
        if "upos" in token:
            run.loss += surprise(logits, run.entry("tags", token["upos"]))


def child_sum(run, p, k, pair):
    def encode(tokens, at):
        x = p.embed[run.entry("words", tokens[at]["form"].lower())]
        children = [encode(tokens, child) for child in tokens[at]["children"]]
        i, o, u = np.split(p.node_w @ join(x, sum((h for h, _ in children), np.zeros(k.H))) + p.node_b, 3)
        c = sigmoid(i) * np.tanh(u) + sum(sigmoid(p.forget_w @ join(x, h) + p.forget_b) * c for h, c in children)
        return sigmoid(o) * np.tanh(c), c

    a, b = (average([encode(pair[side]["tokens"], root)[0] for root in pair[side]["roots"]], k.H) for side in "ab")
    shares = softmax(p.out_w @ sigmoid(p.head_w @ join(a * b, abs(a - b)) + p.head_b) + p.out_b)
    guess = shares @ np.arange(1, 6)
    run.output("score", guess)
    if "score" in pair:
        y = float(pair["score"]["text"])
        target = {int(y): int(y) + 1 - y, int(y) + 1: y - int(y)}
        run.loss += sum(t * np.log(t / shares[grade - 1]) for grade, t in target.items() if t > 0)
        run.metric("squared_error", (guess - y) ** 2)


def classify_graph(run, p, pooled, graph):
    logits = p.out_w @ (relu(p.dense_w @ pooled + p.dense_b) if hasattr(p, "dense_w") else pooled) + p.out_b
    run.output("class", run.string("classes", logits.argmax()))
    if "label" in graph:
        judge(run, logits, run.entry("classes", graph["label"]))


def graph_conv(run, p, k, graph):
    hs = [p.embed[run.entry("kinds", node["label"])] for node in graph["nodes"]]
    for own, near, b in zip(p.self_w, p.near_w, p.conv_b):
        nears = [average([hs[j] for j in node["neighbors"]], k.H) for node in graph["nodes"]]
        hs = [relu(own @ h + near @ m + b) for h, m in zip(hs, nears)]
    classify_graph(run, p, join(np.mean(hs, axis=0), np.max(hs, axis=0)), graph)


graph_sage = graph_conv


def gat(run, p, k, graph):
    hs = p.embed[[run.entry("kinds", node["label"]) for node in graph["nodes"]]]
    for w, source_a, target_a, b in zip(p.w, p.source_a, p.target_a, p.b):
        parts, hs = (hs @ w.T).reshape(len(hs), *source_a.shape), np.empty_like(hs)
        for i, node in enumerate(graph["nodes"]):
            near = parts[[*node["neighbors"], i]]
            scores = (near * source_a).sum(2) + (parts[i] * target_a).sum(1)
            shares = [softmax(np.maximum(column, 0.2 * column)) for column in scores.T]
            total = np.einsum("hj,jhd->hd", shares, near).ravel() + b
            hs[i] = np.where(total > 0, total, np.expm1(total))
    classify_graph(run, p, join(hs.mean(0), hs.max(0)), graph)


def mpnn(run, p, k, graph):
    def describe(item, vocab, table, w, count):
        return table[run.entry(vocab, item["label"])] + (w @ item["features"] if count else 0)

    hs = [describe(node, "node_kinds", p.node_embed, p.node_w, k.NODE_FEATURES) for node in graph["nodes"]]
    for source, target, along, w, b in zip(p.source_w, p.target_w, p.along_w, p.update_w, p.update_b):
        before, hs = hs, []
        for h, node in zip(before, graph["nodes"]):
            edges = [describe(edge, "edge_kinds", p.edge_embed, p.edge_w, k.EDGE_FEATURES) for edge in node["edges"]]
            messages = [relu(source @ before[j] + target @ h + along @ e) for j, e in zip(node["neighbors"], edges)]
            hs.append(h + np.tanh(w @ join(h, sum(messages, np.zeros(k.H))) + b))
    classify_graph(run, p, np.mean(hs, axis=0), graph)


def protein(run, p, k, graph):
    def describe(item, vocab, table, w):
        return table[run.entry(vocab, item["label"])] + np.tanh(w @ join(item["features"], [1]) * k.SCALE)

    hs = [describe(node, "node_kinds", p.node_embed, p.node_w) for node in graph["nodes"]]
    for w, b in zip(p.conv_w, p.conv_b):
        own, near, along = np.split(w, [k.H, 2 * k.H], axis=1)
        before, hs = hs, []
        for h, node in zip(before, graph["nodes"]):
            edges = [describe(edge, "edge_kinds", p.edge_embed, p.edge_w) for edge in node["edges"]]
            messages = [near @ before[j] + along @ edge for j, edge in zip(node["neighbors"], edges)]
            hs.append(relu(own @ h + average(messages, k.H) + b))
    best = [sigmoid(p.rank_w @ h) * h for h in sorted(hs, key=lambda h: -p.rank_w @ h)] + [np.zeros(k.H)] * k.K
    classify_graph(run, p, join(*best[: k.K]), graph)


def hm_lstm(run, p, k, example):
    """A boundary is its held value plus the change in q, so its slope is the straight-through gradient."""

    def predict():
        r = sigmoid(p.gate_w @ h.ravel())
        return p.out_w @ relu(p.mix_w @ (r[:, None] * h).ravel()) + p.out_b

    def gated(z, product):
        return 0 if k.SKIP and z < 0.5 else z * product

    h, c, z = np.zeros((3, k.H)), np.zeros((3, k.H)), np.zeros(3)
    for t, symbol in enumerate(example["text"]):
        if t % k.BPTT == 0:
            h, c, z = run.hold(h), run.hold(c), run.hold(z)
        below, zb = p.embed[predict_symbol(run, predict(), symbol)], 1
        for l in range(3):
            if not (k.SKIP and z[l] < 0.5 and zb < 0.5):
                total = p.own_w[l] @ h[l] + gated(zb, p.below_w[l] @ below) + p.layer_b[l]
                total += gated(z[l], p.above_w[l] @ h[l + 1]) if l < 2 else 0
                f, i, o, g = np.split(total[:-1], 4)
                fresh, copy = sigmoid(i) * np.tanh(g), (1 - z[l]) * (1 - zb)
                c[l] = z[l] * fresh + (1 - z[l]) * zb * (sigmoid(f) * c[l] + fresh) + copy * c[l]
                h[l] = (1 - copy) * sigmoid(o) * np.tanh(c[l]) + copy * h[l]
                q = np.clip((total[-1] + k.BOUNDARY_BIAS + 1) / 2, 0, 1)
                z[l] = (1 - copy) * (q + run.hold((q > 0.5) - q)) if l < 2 else 0
            below, zb = h[l], z[l]
        for l in (1, 2):
            run.output(f"boundary{l}", z[l - 1])
            run.metric(f"rate{l}", z[l - 1])
    run.output("next", run.string("symbols", predict().argmax()))


def shift_reduce(run, p, k, example):
    """In training it makes the moves that Pleat drew."""
    queue = [np.split(p.embed[run.entry("words", word)], 2) for word in example["tokens"]]
    stack, surprises = [], 0
    for t in range(2 * len(queue) - 1):
        reduce = len(stack) > 1
        if reduce and queue:
            scores = p.act_w @ join(stack[-2][0], stack[-1][0], queue[0][0])
            reduce = int(run.drawn["reduce"][t]) if run.training else scores.argmax()
            surprises += surprise(scores, reduce)
        stack = stack[:-2] + [compose(p, *stack[-2:])] if reduce else stack + [queue.pop(0)]
        run.output("reduce", reduce)
    logits = p.out_w @ stack[0][0]
    run.output("class", logits.argmax())
    if "label" in example:
        judge(run, logits, example["label"])
    if run.training:
        run.loss += (k.BASELINE - run.hold(run.loss)) * surprises


def spinn(run, p, k, example):
    given = [token for token in example["tree"].split() if token != "("] if "tree" in example else None
    words = [token for token in given if token != ")"] if given else example["tokens"]
    queue = [(*np.split(p.embed[run.entry("words", word)], 2), word) for word in words]
    stack, nothing = [], (np.zeros(k.H),)
    h = c = np.zeros(k.TRACKER)
    for t in range(2 * len(words) - 1):
        seen = [item[0] for item in ([nothing] * 2 + stack)[-2:] + (queue + [nothing])[:1]]
        h, c = lstm(p.tracker_w, p.tracker_b, join(*seen), h, c)
        scores, reduce = p.move_w @ h + p.move_b, len(stack) > 1
        if reduce and queue:
            reduce = int(given[t] == ")") if given else scores.argmax()
            if given:
                judge(run, scores, reduce, "move_accuracy")
        if reduce:
            right, left = stack.pop(), stack.pop()
            stack.append((*compose(p, left, right, forget_bias=1), f"( {left[2]} {right[2]} )"))
        else:
            stack.append(queue.pop(0))
    logits = p.out_w @ stack[0][0] + p.out_b
    run.output("class", logits.argmax())
    run.output("tree", stack[0][2])
    if "label" in example:
        judge(run, logits, example["label"])


def seq2seq(run, p, k, pair):
    source = pair["source"]["tokens"]
    xs = [p.source_embed[run.entry("sources", word)] for word in source + ["</s>"]]
    memory, last_c = read_sequence(p.encoder_w, p.encoder_b, xs)

    def step(word, fed, h, c):
        h, c = lstm(p.decoder_w, p.decoder_b, join(p.target_embed[run.entry("targets", word)], fed), h, c)
        context = sum(share * m for share, m in zip(softmax(np.array([h @ m for m in memory])), memory))
        fed = np.tanh(p.mix_w @ join(h, context))
        return p.out_w @ fed + p.out_b, (fed, h, c)

    start = state = np.zeros(k.H), memory[-1], last_c
    if "target" in pair:
        target = pair["target"]["tokens"]
        for previous, word in zip(["</s>"] + target, target + ["</s>"]):
            logits, state = step(previous, *state)
            run.loss += surprise(logits, run.entry("targets", word))
    if not run.training:

        def longer(cost, words, state):
            if words[-1:] == ["</s>"]:
                return [(cost, words, state)]
            logits, state = step(["</s>", *words][-1], *state)
            return [
                (cost + surprise(logits, at), [*words, word], state) for at, word in enumerate(run.vocabs["targets"])
            ]

        beam = [(0, [], start)]
        for _ in range(2 * len(source) + k.SLACK):
            beam = sorted((new for old in beam for new in longer(*old)), key=lambda new: new[0])[: k.BEAM]
        for word in (answer := [word for word in beam[0][1] if word != "</s>"]):
            run.output("word", word)
        if "target" in pair:
            run.metric("accuracy", answer == target)


def moe(run, p, k, example):
    shares = softmax(p.router_w @ example["x"])
    best = shares.argmax()
    logits = shares[best] * (p.out_w[best] @ relu(p.hidden_w[best] @ example["x"] + p.hidden_b[best]))
    run.output("class", logits.argmax())
    run.output("expert", best)
    if "label" in example:
        judge(run, logits, example["label"])
