"""The benchmark's data, as one example a line in a fixed shuffle, so that a peer can time any leading part of it."""

from __future__ import annotations

import gzip
import itertools
import json
import random
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

Sized = tuple[str, int]  # an example's line, and its size in nodes or tokens


@dataclass(frozen=True)
class Dataset:
    name: str
    make: Callable[[Path], Iterable[Sized]]  # from the folder of public data
    unit: str  # what a rate counts
    counts_examples: bool = True  # an example of the mean size is one unit; otherwise its size is in units
    format: str = "jsonl"

    def load(self, folder: Path) -> tuple[list[str], list[float]]:
        """The lines, and the units in each."""
        examples = list(self.make(folder))
        random.Random(1).shuffle(examples)
        scale = len(examples) / sum(size for _, size in examples) if self.counts_examples else 1
        return [line for line, _ in examples], [size * scale for _, size in examples]


def read_lines(path: Path) -> list[str]:
    with gzip.open(path, "rt", encoding="utf-8", newline="\n") as file:
        return [line.strip(" \r\n") for line in file]


def sst_trees(folder: Path) -> Iterable[Sized]:
    return ((line, line.count("(")) for line in read_lines(folder / "sst/train.txt.gz"))


def sst_sentences(folder: Path) -> Iterable[Sized]:
    """Only speed is measured, so a word's tag is its number modulo 17."""
    numbers: dict[str, int] = {}
    for line, _ in sst_trees(folder):
        words = re.findall(r" ([^ ()]+)\)", line)
        tokens = [{"form": word, "upos": str(numbers.setdefault(word, len(numbers)) % 17)} for word in words]
        yield json.dumps({"tokens": tokens}), len(words)


def ewt_sentences(folder: Path) -> Iterable[Sized]:
    for block in "\n".join(read_lines(folder / "ud/en_ewt-ud-train.conllu.gz")).strip().split("\n\n"):
        rows = (row for line in block.split("\n") if (row := line.split("\t"))[0].isdigit())
        tokens = [{"form": row[1], "upos": row[3], "head": int(row[6]), "deprel": row[7]} for row in rows]
        yield json.dumps({"tokens": tokens}), len(tokens)


def graph_line(label: str, nodes: list[dict[str, Any]]) -> str:
    """By node and as whole lists, with each neighbour as a source. An edge's label is made from those of its ends."""
    kinds = [node["label"] for node in nodes]
    sources = [j for node in nodes for j in node["neighbors"]]
    targets = [i for i, node in enumerate(nodes) for _ in node["neighbors"]]
    lists = {"node_labels": kinds, "sources": sources, "targets": targets}
    edge_labels = [kinds[j] + kinds[i] for j, i in zip(sources, targets, strict=True)]
    return json.dumps({"label": label, "nodes": nodes, **lists, "edge_labels": edge_labels})


def proteins(folder: Path) -> Iterable[Sized]:
    """One epoch is too short to time, so each graph comes six times: once for each order of the three node labels."""
    edges, owners, kinds, labels = (
        read_lines(folder / f"proteins/PROTEINS_{part}.txt.gz")
        for part in ("A", "graph_indicator", "node_labels", "graph_labels")
    )
    neighbors: list[list[int]] = [[] for _ in owners]
    for edge in edges:
        node, other = map(int, edge.split(","))
        neighbors[node - 1].append(other - 1)
    names = sorted(set(kinds))
    for label, (_, group) in zip(labels, itertools.groupby(range(len(owners)), owners.__getitem__), strict=True):
        members = list(group)
        lists = [[j - members[0] for j in neighbors[i]] for i in members]
        for order in itertools.permutations(names):
            rename = dict(zip(names, order, strict=True))
            nodes = [{"label": rename[kinds[i]], "neighbors": near} for i, near in zip(members, lists, strict=True)]
            yield graph_line(label, nodes), len(nodes)


def dependency_tree(words: str, parents: str) -> dict[str, Any]:
    children: list[list[int]] = [[] for _ in range(len(parents.split()) + 1)]
    for at, parent in enumerate(parents.split()):
        children[int(parent)].append(at)
    tokens = [{"form": word, "children": own} for word, own in zip(words.split(), children[1:], strict=True)]
    return {"tokens": tokens, "roots": children[0]}


def sick_pairs(folder: Path) -> Iterable[Sized]:
    names = ("a.toks", "a.parents", "b.toks", "b.parents", "sim.txt")
    for row in zip(*(read_lines(folder / f"sick/train/{name}.gz") for name in names), strict=True):
        a, b = dependency_tree(*row[:2]), dependency_tree(*row[2:4])
        yield json.dumps({"a": a, "b": b, "score": {"text": row[4]}}), len(a["tokens"]) + len(b["tokens"])


def shakespeare(folder: Path) -> Iterable[Sized]:
    text = "\n".join(read_lines(folder / "text/tinyshakespeare.txt.gz"))
    return ((json.dumps({"text": text[at : at + 100]}), 100) for at in range(0, 100 * 512, 100))


def listops(folder: Path) -> Iterable[Sized]:
    """Those of up to 100 tokens, as is usual for training."""
    for line in read_lines(folder / "listops/test_d20s.tsv.gz"):
        label, *tokens = (token for token in line.split() if token not in ("(", ")"))
        if len(tokens) <= 100:
            yield json.dumps({"tokens": tokens, "label": int(label)}), len(tokens)


def reversals(targets: bool, folder: Path) -> Iterable[Sized]:
    draw = random.Random(2)
    for _ in range(6400):
        words = draw.choices("abcdefghijklmnopqrstuvwxyz", k=draw.randint(5, 30))
        pair = {"source": {"tokens": words}} | ({"target": {"tokens": words[::-1]}} if targets else {})
        yield json.dumps(pair), len(words)


def even_words(_: Path) -> Iterable[Sized]:
    """Each of 9,999 words is as frequent as the others, so that few rows of a batch are equal and merged."""
    words = [f"w{number % 9999}" for number in range(64_000)]
    random.Random(3).shuffle(words)
    return ((json.dumps({"tokens": words[at : at + 20]}), 20) for at in range(0, len(words), 20))


def chains(count: int, steps: int) -> Dataset:
    def make(_: Path) -> Iterable[Sized]:
        return ((json.dumps({"h": [k / count, 0, 0, 0], "steps": steps}), steps) for k in range(count))

    return Dataset(f"chains-{steps}", make, "steps", counts_examples=False)


@cache
def one_graph(edges: int) -> Dataset:
    def make(_: Path) -> Iterable[Sized]:
        draw, count = random.Random(4), edges // 10
        nodes = [{"label": str(draw.randrange(20)), "neighbors": draw.sample(range(count), 10)} for _ in range(count)]
        yield graph_line("a", nodes), edges
        yield graph_line("b", [{"label": "0", "neighbors": []}]), 0  # for a second class

    return Dataset(f"graph-{edges}", make, "edges", counts_examples=False)


@cache
def equal_lengths(length: int, count: int) -> Dataset:
    def make(_: Path) -> Iterable[Sized]:
        draw, words = random.Random(6), [str(word) for word in range(500)]
        return ((json.dumps({"tokens": draw.choices(words, k=length)}), length) for _ in range(count))

    return Dataset(f"lengths-{length}", make, "tokens", counts_examples=False)


def distinct_words(_: Path) -> Iterable[Sized]:
    yield json.dumps({"tokens": [str(word) for word in range(10_000)]}), 10_000


def one_sequence(steps: int, words: int = 1000) -> Dataset:
    def make(_: Path) -> Iterable[Sized]:
        forms = random.Random(5).choices(range(words), k=steps)
        yield json.dumps({"tokens": [{"form": str(form), "upos": str(form % 17)} for form in forms]}), steps

    return Dataset(f"sequence-{steps}", make, "tokens", counts_examples=False)


SST = Dataset("sst", sst_trees, "trees", format="trees")
SENTENCES = Dataset("sentences", sst_sentences, "tokens", counts_examples=False)
EWT = Dataset("ewt", ewt_sentences, "tokens", counts_examples=False)
DISTINCT_WORDS = Dataset("distinct-words", distinct_words, "rows", counts_examples=False)
PROTEINS = Dataset("proteins", proteins, "graphs")
SICK = Dataset("sick", sick_pairs, "pairs")
SHAKESPEARE = Dataset("shakespeare", shakespeare, "characters", counts_examples=False)
LISTOPS = Dataset("listops", listops, "examples")
REVERSALS = Dataset("reversals", partial(reversals, True), "examples")
PROMPTS = Dataset("prompts", partial(reversals, False), "examples")
EVEN_WORDS = Dataset("even-words", even_words, "tokens", counts_examples=False)
