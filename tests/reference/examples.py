"""Random examples for the bundled models, as the readers would give them. Each takes a generator and a size from 0."""

import itertools
import math

LABELS = ("label", "upos", "target", "score")
PARTS = ("tokens", "children")  # which have labels of their own
ABSENT = object()
GAPS = (ABSENT, "", math.nan)
WORDS = ["a", "the", "The", "cat", "sat", "naïve", "mats", "on"]


def words(draw, count):
    return [WORDS[i] for i in draw.integers(len(WORDS), size=count)]


def rows(draw, *shape):
    return draw.normal(size=shape).round(3).tolist()


def tree(draw, size):
    label = str(draw.integers(5))
    if size == 0:
        return {"label": label, "word": words(draw, 1)[0], "children": []}
    left = draw.integers(size)
    return {"label": label, "word": None, "children": [tree(draw, left), tree(draw, size - 1 - left)]}


def sequence(draw, size):
    return {"x": rows(draw, size, 3), "h0": rows(draw, 5), "cs0": rows(draw, 5), "target": rows(draw, size, 5)}


def text(draw, size):
    tokens = words(draw, size)
    return {"text": " ".join(tokens), "tokens": tokens}


def text_with_state(draw, size):
    return text(draw, size) | ({"h": rows(draw, 2, 5), "c": rows(draw, 2, 5)} if size % 2 else {})


def sentence(draw, size):
    return {"tokens": [{"form": word, "upos": "NV7"[draw.integers(3)]} for word in words(draw, size)]}


def entities(draw, size):
    tags = ["O", "B-X", "I-X", "I-Y"]
    return {"tokens": [{"form": word, "upos": tags[draw.integers(4)]} for word in words(draw, min(size, 5))]}


def parsed_sentence(draw, size):
    tokens = sentence(draw, size + 1)["tokens"]
    for at, token in enumerate(tokens):
        token |= {"head": int(draw.integers(1, at + 1)) if at else 0, "deprel": "abc"[at % 3]}
    return {"tokens": tokens}


def dependencies(draw, size):
    heads = [-1] + [draw.integers(-1, at) for at in range(1, size + 1)]
    children = [[at for at, head in enumerate(heads) if head == parent] for parent in range(-1, len(heads))]
    tokens = [{"form": word, "children": own} for word, own in zip(words(draw, len(heads)), children[1:])]
    return {"tokens": tokens, "roots": children[0]}


def scored_pair(draw, size):
    score = {"text": str(min(5, 1 + 0.7 * size))}
    return {"a": dependencies(draw, size), "b": dependencies(draw, draw.integers(1, 6)), "score": score}


def graph(draw, size):
    def item(features):
        return {"label": str(draw.integers(4)), "features": rows(draw, features)}

    def node():
        neighbors = draw.permutation(size + 1)[: draw.integers(size + 1)].tolist()
        return item(2) | {"neighbors": neighbors, "edges": [item(3) for _ in neighbors]}

    return {"label": ["-1", "1"][size % 2], "nodes": [node() for _ in range(size + 1)]}


def whole_graph(draw, size):
    """With the lists too, in which each node's neighbours are its sources."""
    record = graph(draw, size)
    nodes, edges = record["nodes"], [edge for node in record["nodes"] for edge in node["edges"]]
    for name, items in ("node", nodes), ("edge", edges):
        record[f"{name}_labels"] = [item["label"] for item in items]
        record[f"{name}_features"] = [item["features"] for item in items]
    record["sources"] = [j for node in nodes for j in node["neighbors"]]
    return record | {"targets": [i for i, node in enumerate(nodes) for _ in node["neighbors"]]}


def labelled_tokens(draw, size):
    return {"tokens": words(draw, size + 1), "label": int(draw.integers(10))}


def tokens_or_tree(draw, size):
    def brackets(node):
        return node["word"] or "( {} {} )".format(*map(brackets, node["children"]))

    return labelled_tokens(draw, size) | ({} if size % 2 else {"tree": brackets(tree(draw, size))})


def translation(draw, size):
    return {"source": text(draw, size), "target": text(draw, draw.integers(3))}


def point(draw, size):
    return {"x": rows(draw, 3), "label": size}


def relabelled(examples, change):
    """Each label becomes `change(field, label)`, or is left out if that is ABSENT. Nodes of graphs keep theirs."""

    def visit(value):
        if isinstance(value, list):
            return [visit(item) for item in value]
        if not isinstance(value, dict):
            return value
        labels = ("head", "deprel") if "head" in value else LABELS  # a parser reads the tags
        fields = {key: change(key, item) if key in labels else item for key, item in value.items()}
        return {key: visit(item) if key in PARTS else item for key, item in fields.items() if item is not ABSENT}

    return visit(examples)


def without_labels(examples, gaps=(ABSENT,)):
    """The gaps take turns at standing for a label."""
    turns = itertools.cycle(gaps)

    def change(field, _):
        gap = next(turns)
        return {"text": ""} if field == "score" and gap == "" else gap

    return relabelled(examples, change)


def respelled(examples):
    """Whole numbers become strings, and strings of digits become numbers."""
    forms = itertools.cycle(["{}", "{}.0"])

    def change(field, label):
        if field == "score":
            return float(label["text"])
        if isinstance(label, int):
            return next(forms).format(label)
        return int(label) if isinstance(label, str) and label.lstrip("-").isdigit() else label

    return relabelled(examples, change)
