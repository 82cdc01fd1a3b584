"""Random inputs of any size for every reader and bundled model. They need no public data, and are not tuned to."""

from __future__ import annotations

import gzip
import itertools
import json
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Draw = random.Random
VOCABULARY = [f"{'aeiou'[rank % 5]}{rank:x}" for rank in range(2500)]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(VOCABULARY) + 1)))
ROW = 23  # numbers in a row of x


def words(draw: Draw, most: int = 40) -> list[str]:
    return draw.choices(VOCABULARY, cum_weights=ZIPF, k=draw.randint(2, most))


def rows(draw: Draw, count: int, width: int = ROW) -> list[list[float]]:
    return [[draw.randrange(-99, 100) / 100 for _ in range(width)] for _ in range(count)]


def join_pairs(items: list[str], draw: Draw, join: Callable[[str, str], str]) -> str:
    while len(items) > 1:
        at = draw.randrange(len(items) - 1)
        items[at : at + 2] = [join(*items[at : at + 2])]
    return items[0]


def tree(draw: Draw) -> str:
    leaves = [f"({draw.randrange(5)} {word})" for word in words(draw)]
    return join_pairs(leaves, draw, lambda left, right: f"({draw.randrange(5)} {left} {right})")


def brackets(draw: Draw) -> str:
    return join_pairs(words(draw), draw, "( {} {} )".format)


def heads(draw: Draw, count: int) -> list[int]:
    return [draw.randint(min(at, 1), at) for at in range(count)]


def sentence(draw: Draw) -> str:
    forms = words(draw)
    tokens = enumerate(zip(forms, heads(draw, len(forms))), 1)
    return "".join(f"{at}\t{form}\t_\tT{form[-1]}\t_\t_\t{head}\tdep\t_\t_\n" for at, (form, head) in tokens)


def parsed(draw: Draw) -> list[str]:
    forms = words(draw, 20)
    return [" ".join(forms), " ".join(map(str, heads(draw, len(forms))))]


def graph(draw: Draw) -> list[set[int]]:
    """A chain with some more edges, as each node's neighbours."""
    neighbors: list[set[int]] = [set() for _ in range(draw.randint(5, 70))]
    for node in range(1, len(neighbors)):
        for other in (node - 1, draw.randrange(node)):
            neighbors[node].add(other)
            neighbors[other].add(node)
    return neighbors


def edges(shape: list[set[int]]) -> list[tuple[int, int]]:
    """Each once."""
    return [(node, other) for node, near in enumerate(shape) for other in near if other < node]


@dataclass(frozen=True)
class Lines:
    """Files that lie line beside line. `arguments` are parse-to-trace's, with {0}, {1}... for the files."""

    arguments: str
    example: Callable[[Draw], str | Sequence[str]]
    gzipped: bool = False

    def write(self, folder: Path, count: int, copies: int) -> list[str]:
        draw = Draw(1)
        examples = ([e] if isinstance(e, str) else e for e in map(self.example, [draw] * count))
        paths = []
        for number, lines in enumerate(zip(*examples)):
            text = "".join(f"{line}\n" for line in lines).encode() * copies
            paths.append(folder / f"{number}.txt{'.gz' * self.gzipped}")
            paths[-1].write_bytes(gzip.compress(text, 1) if self.gzipped else text)
        return [word.format(*paths) for word in self.arguments.split()]


class Graphs:
    """A folder in the TU format."""

    def write(self, folder: Path, count: int, copies: int) -> list[str]:
        draw, first = Draw(1), 1
        graphs = [(shape, rows(draw, len(shape), 1)) for shape in map(graph, [draw] * count)]
        parts: dict[str, list[object]] = {"A": [], "graph_indicator": [], "node_labels": [], "node_attributes": []}
        for number, (shape, features) in enumerate(graphs * copies, 1):
            parts["A"] += [f"{first + node}, {first + other}" for node, near in enumerate(shape) for other in near]
            parts["graph_indicator"] += [number] * len(shape)
            parts["node_labels"] += [int(feature * 100) % 7 for [feature] in features]
            parts["node_attributes"] += [feature for [feature] in features]
            first += len(shape)
        parts["graph_labels"] = [number % 2 for number in range(count * copies)]
        for name, lines in parts.items():
            (folder / f"G_{name}.txt").write_text("\n".join(map(str, lines)) + "\n")
        return ["-f", "tu", str(folder)]


class OgbGraphs:
    """A folder of OGB's raw files."""

    def write(self, folder: Path, count: int, copies: int) -> list[str]:
        graphs = [graph(draw) for draw in [Draw(1)] * count] * copies
        parts: dict[str, Sequence[object]] = {
            "edge": [f"{node},{other}" for shape in graphs for node, other in edges(shape)],
            "edge-feat": [other % 4 for shape in graphs for _, other in edges(shape)],
            "node-feat": [len(near) for shape in graphs for near in shape],
            "num-node-list": [len(shape) for shape in graphs],
            "num-edge-list": [len(edges(shape)) for shape in graphs],
            "graph-label": [len(shape) % 2 for shape in graphs],
        }
        for name, lines in parts.items():
            (folder / f"{name}.csv").write_text("\n".join(map(str, lines)) + "\n")
        return ["-f", "graphs", str(folder)]


def node_link(draw: Draw) -> str:
    shape = graph(draw)
    nodes = [{"id": f"n{node}", "label": len(near)} for node, near in enumerate(shape)]
    links = [{"source": f"n{node}", "target": f"n{other}", "label": other % 4} for node, other in edges(shape)]
    return json.dumps({"directed": False, "graph": {"label": len(shape) % 2}, "nodes": nodes, "edges": links})


def geometric(draw: Draw) -> str:
    shape = graph(draw)
    ends = list(zip(*edges(shape), *(pair[::-1] for pair in edges(shape))))
    return json.dumps({"x": rows(draw, len(shape), 3), "edge_index": ends, "y": [len(shape) % 2]})


def records(make: Callable[[Draw], dict[str, Any]]) -> Lines:
    return Lines("-f jsonl {0}", lambda draw: json.dumps(make(draw)))


def sequences(states: int) -> Lines:
    def make(draw: Draw) -> dict[str, Any]:
        steps, (h0, cs0) = draw.randint(2, 20), rows(draw, 2, states)
        return {"x": rows(draw, steps), "h0": h0, "cs0": cs0, "target": rows(draw, steps, states)}

    return records(make)


def table(name: str, separator: str) -> Lines:
    return Lines(f"-f {name} --columns label,text {{0}}", lambda draw: f"1{separator}{' '.join(words(draw))}")


Source = Lines | Graphs | OgbGraphs
TREES = Lines("-f trees {0}", tree)
CONLLU = Lines("-f conllu {0}", sentence)
TEXT = Lines("-f text {0}", lambda draw: " ".join(words(draw, 20)))
TOKENS = records(lambda draw: {"tokens": words(draw), "label": draw.randrange(10)})
PARSES = records(lambda draw: {"tree": brackets(draw), "label": draw.randrange(10)})
POINTS = records(lambda draw: {"x": rows(draw, 1)[0], "label": draw.randrange(10)})
TRANSLATIONS = Lines(
    "--field source=text:{0} --field target=text:{1}", lambda draw: [" ".join(words(draw, 12)) for _ in range(2)]
)
SCORED_PAIRS = Lines(
    "--field a=parents:{0},{1} --field b=parents:{2},{3} --field score=text:{4}",
    lambda draw: [*parsed(draw), *parsed(draw), str(draw.randint(10, 50) / 10)],
)

READERS: dict[str, Source] = {
    "trees": TREES,
    "trees, gzipped": Lines("-f trees {0}", tree, gzipped=True),
    "brackets": Lines("-f brackets {0}", brackets),
    "conllu": CONLLU,
    "conll": Lines("-f conll --columns id,form,_,upos {0}", sentence),
    "parents": Lines("-f parents {0} {1}", parsed),
    "text": TEXT,
    "tsv": table("tsv", "\t"),
    "csv": table("csv", ","),
    "jsonl": TOKENS,
}
GRAPH_READERS: dict[str, Source] = {
    "tu": Graphs(),
    "graphs, node-link": Lines("-f graphs {0}", node_link),
    "graphs, PyTorch Geometric": Lines("-f graphs {0}", geometric),
    "graphs, OGB": OgbGraphs(),
}


@dataclass(frozen=True)
class Sample:
    """A bundled model, and what to feed it."""

    source: Source | Callable[[int], Source]  # which may depend on H
    examples: int  # in a usual input
    constants: str = ""  # NAME=VALUE ..., with {H} for H
    tree_or_chain: bool = True
    model: str = ""  # a name or a file, unless the sample is named after it

    def write(self, folder: Path, hidden: int, count: int, copies: int = 1) -> list[str]:
        """parse-to-trace's arguments, but for the model's name."""
        source = self.source(hidden) if callable(self.source) else self.source
        constants = f"H={hidden} {self.constants.format(H=hidden)}".split()
        return [*(f"--define={constant}" for constant in constants), *source.write(folder, count, copies)]


MODELS = {
    "treelstm": Sample(TREES, 700, "E={H}"),
    "tree-gru": Sample(TREES, 700, "E={H}"),
    "child-sum": Sample(SCORED_PAIRS, 700, "E={H}"),
    "lstm-tagger": Sample(CONLLU, 500, "E={H}"),
    "bilstm-tagger": Sample(CONLLU, 200),
    "bilstm-crf": Sample(CONLLU, 400, "E={H}", tree_or_chain=False),
    "word-lm": Sample(TEXT, 300),
    "char-lstm": Sample(TEXT, 130),
    "hm-lstm": Sample(TEXT, 130),
    "dynamic-rnn": Sample(sequences, 300, f"I={ROW}"),
    "lstm-block": Sample(sequences, 300, f"I={ROW}"),
    "moe": Sample(POINTS, 8000, f"I={ROW}", tree_or_chain=False),
    "graph-conv": Sample(Graphs(), 400, tree_or_chain=False),
    "protein": Sample(Graphs(), 300, tree_or_chain=False),
    "graph-sage": Sample(Graphs(), 600, tree_or_chain=False),
    "gat": Sample(Graphs(), 400, tree_or_chain=False),
    "mpnn": Sample(Graphs(), 400, tree_or_chain=False),
    "transformer-tagger": Sample(CONLLU, 300, tree_or_chain=False),
    "biaffine-parser": Sample(CONLLU, 150, tree_or_chain=False),
    "shift-reduce": Sample(TOKENS, 400, tree_or_chain=False),
    "spinn": Sample(PARSES, 300, tree_or_chain=False),
    "seq2seq": Sample(TRANSLATIONS, 200, tree_or_chain=False),
}
VARIANTS = {
    "seq2seq with a beam": Sample(TRANSLATIONS, 100, "BEAM=4", model="seq2seq"),
    "other features": Sample(CONLLU, 500, model=str(Path(__file__).with_name("features.pleat"))),
}
