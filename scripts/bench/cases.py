"""What is timed, and against what."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import datasets
from datasets import Dataset

HERE = Path(__file__).parent
BASE = "base"  # stands for another build of Pleat, in the place of a form of the peer
Mode = Literal["train", "infer", "plan"]
MODES: tuple[Mode, Mode] = ("train", "infer")


@dataclass(frozen=True)
class Model:
    source: str  # a bundled model's name, or a file
    data: Dataset
    peer: str = ""  # a module in peers/
    defines: str = ""  # NAME=VALUE ...
    boundary_rate: float = 0  # if not 0, hm-lstm's biases are set to give both layers this many boundaries a step
    taught_on: Dataset | None = None  # trained on this first, where the weights decide the work
    checked_with: str | None = ""  # more defines under which the peer has the same gradients; None if it has no loss


@dataclass(frozen=True)
class Goal:
    """Pleat's rate is at least `ratio` times that of the best of these forms of the peer."""

    ratio: float  # 0 if the peer is timed only for a claim
    impls: tuple[str, ...]
    extra_impls: tuple[str, ...] = ()  # which a quick run leaves out: they are seldom the best, or slow to start


@dataclass(frozen=True)
class Case:
    suite: str
    title: str
    model: Model
    mode: Mode
    batch: int
    goals: tuple[Goal, ...] = ()
    epochs: int = 1
    profiled: bool = False  # also find the share of scheduling
    ranks: int = 0  # if not 0, it runs under mpirun, with one thread on each rank
    threads: int = 0  # if not 0, it takes these, and is one of a pair that is compared where there are two cores
    extra: bool = False  # a quick run leaves it out
    from_c: bool = False  # data/examples/graph-conv.c does the training, and reads the graphs as text

    @property
    def name(self) -> str:
        return f"{self.title}, batch {self.batch}, {self.mode}" + (f", {self.epochs} epochs" if self.epochs > 1 else "")

    @property
    def impls(self) -> list[str]:
        return [impl for goal in self.goals for impl in goal.impls + goal.extra_impls]


@dataclass(frozen=True)
class Timing:
    seconds: float
    rate: float
    peak_mib: float


@dataclass(frozen=True)
class Result:
    pleat: Timing
    peers: dict[str, Timing] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)  # of a model with a boundary rate
    scheduling_share: float = 0  # of a profiled case


@dataclass(frozen=True)
class Target:
    text: str
    relation: Literal["at least", "at most"]
    bound: float

    def gap(self, figure: float) -> float:
        """By what factor the figure misses the bound: 1 or less if it is met."""
        return self.bound / figure if self.relation == "at least" else figure / self.bound


def goal(ratio: float, *impls: str) -> Goal:
    return Goal(ratio, impls)


def both(suite: str, title: str, model: Model, batch: int, *goals: Goal) -> list[Case]:
    return [Case(suite, title, model, mode, batch, goals) for mode in MODES]


def treelstm(hidden: int, batch: int, mode: Mode, *goals: Goal) -> Case:
    model = Model("treelstm", datasets.SST, "torch_treelstm", f"H={hidden}")
    return Case("treelstm", f"treelstm H={hidden}", model, mode, batch, goals)


def hm_lstm(percent: int, skip: bool = True) -> Model:
    return Model("hm-lstm", datasets.SHAKESPEARE, "torch_hm_lstm", f"SKIP={skip:d}", percent / 100, None, "SKIP=0")


def chain(title: str, count: int, steps: int, read: bool = True) -> Case:
    model = Model(str(HERE / "pauses.pleat"), datasets.chains(count, steps), defines=f"READ={read:d}")
    return Case("scaling", title, model, "infer", 64)


def extra(*cases: Case) -> list[Case]:
    return [replace(case, extra=True) for case in cases]


def on_threads(case: Case, threads: int) -> Case:
    return replace(case, title=f"{case.title}, -j {threads}", threads=threads)


def attention(tokens: int, width: int) -> list[Case]:
    data = datasets.equal_lengths(tokens, {16: 4096, 128: 256, 512: 48}[tokens])
    model = Model(str(HERE / "attention.pleat"), data, "torch_attention", f"D={width}")
    return both("attention", f"attention, {tokens} tokens, heads of {width}", model, 2048 // tokens, goal(1, "fused"))


def one_graph(model: Model, *goals: Goal) -> list[Case]:
    """A peer is timed warm, so where there is one Pleat takes some steps too."""
    suite, epochs = ("large-graphs", 3) if goals else ("scaling", 1)
    return [
        Case(
            suite, f"{model.source}, {n:,} edges", replace(model, data=datasets.one_graph(n)), "train", 2, goals, epochs
        )
        for n in (100_000, 1_000_000)
    ]


SIZES = ((150, 25), (256, 64), (512, 256))
MANUAL = Goal(1.5, ("manual",), ("level",))
TREES = {mode: [treelstm(*size, mode, MANUAL) for size in SIZES] for mode in MODES}
TREES["train"][0] = replace(TREES["train"][0], profiled=True)
TREES["infer"] = [replace(case, suite="inference") for case in TREES["infer"]]
[THREE_EPOCHS] = extra(replace(treelstm(150, 25, "train"), epochs=3))
TO_PLANS = [
    on_threads(replace(treelstm(150, 25, "infer", goal(0, "manual")), suite="inference"), 1),
    on_threads(replace(treelstm(150, 64, "plan"), suite="inference"), 2),
]
TREE_GRU = Model("tree-gru", datasets.SST, "torch_tree_gru", "H=173 E=101")

TAGGER = Model("lstm-tagger", datasets.SENTENCES, "torch_lstm")
SOFTMAX = Model(str(HERE / "softmax.pleat"), datasets.EVEN_WORDS, "sgemm", checked_with=None)
TRANSFORMER = Model("transformer-tagger", datasets.EWT, "torch_transformer", "DROPOUT=0")
CRF = Model("bilstm-crf", datasets.EWT, "torch_crf", "DROPOUT=0")
PARSER = Model("biaffine-parser", datasets.EWT, "torch_parser", "DROPOUT=0")

GRAPH_CONV = Model("graph-conv", datasets.PROTEINS, "torch_graph_conv")
SAGE = replace(GRAPH_CONV, source="graph-sage")
GAT = Model("gat", datasets.PROTEINS, "torch_gat")
MPNN = Model("mpnn", datasets.PROTEINS, "torch_mpnn")
CHILD_SUM = Model("child-sum", datasets.SICK, "torch_child_sum")
SPARSE_FORMS = ("csr", "weighted")

SHIFT_REDUCE = Model("shift-reduce", datasets.LISTOPS, "torch_shift_reduce")
SEQ2SEQ = Model("seq2seq", datasets.REVERSALS, "torch_seq2seq")
DECODER = replace(SEQ2SEQ, data=datasets.PROMPTS, taught_on=datasets.REVERSALS, checked_with=None)
PAUSING_GOALS = (goal(2, "batched"), Goal(10, (), ("single",)))
NARROW_PARSER = Case("scaling", "shift-reduce H=32", replace(SHIFT_REDUCE, defines="H=32"), "train", 64)
NARROW_PARSERS = [on_threads(NARROW_PARSER, threads) for threads in (1, 2)]
HM_FIFTH = extra(*both("branching", "hm-lstm, 20% boundaries", hm_lstm(20), 64, goal(2, "masked")))
HM_OTHERS = extra(*(Case("branching", f"hm-lstm, {rate}% boundaries", hm_lstm(rate), "infer", 64) for rate in (5, 50)))
[HM_MASKED] = extra(Case("branching", "hm-lstm, masked", hm_lstm(20, skip=False), "infer", 64))
PAUSES = [
    chain("1,000 steps without pauses", 1280, 1000, read=False),
    chain("1,000 pauses", 1280, 1000),
    chain("10,000 pauses", 128, 10_000),
]

RANKS = [
    replace(treelstm(256, 256, "train"), suite="ranks", title=f"treelstm H=256, mpirun -n {n}", ranks=n, threads=n)
    for n in (1, 2)
]

LARGE_GRAPHS = [
    one_graph(GRAPH_CONV),
    one_graph(GAT, goal(1.5, "eager")),
    one_graph(SAGE, Goal(1.5, ("weighted",), ("edges", "csr"))),
]
LONG_SEQUENCES = [
    Case("scaling", f"lstm-tagger, {n:,} steps", Model("lstm-tagger", datasets.one_sequence(n), "", "H=64"), "train", 1)
    for n in (10_000, 100_000)
]
LONG_ATTENTION = [
    Case("scaling", f"transformer-tagger, {n:,} tokens", model, "infer", 1)
    for n in (4, 400, 4000)
    for model in [Model("transformer-tagger", datasets.one_sequence(n, words=4), "", "H=256 LONGEST=4000")]
]
DEEP_MODEL = Model(str(HERE / "deep.pleat"), datasets.DISTINCT_WORDS)
DEEP = Case("scaling", "48 layers of 10,000 rows of 256", DEEP_MODEL, "infer", 1, (goal(1, BASE),))

CASES = [
    *TREES["train"],
    THREE_EPOCHS,
    *extra(*both("treelstm", "tree-gru H=173 E=101", TREE_GRU, 37, goal(2, "level"))),
    *TREES["infer"],
    replace(treelstm(256, 1, "infer", Goal(2.6, ("manual",), ("level", "naive"))), suite="inference"),
    *TO_PLANS,
    Case("lstm", "lstm-tagger", TAGGER, "train", 32, (goal(2.5, "packed", "padded"), goal(1.4, "sorted"))),
    Case("lstm", "lstm-tagger", TAGGER, "infer", 32, (goal(2, "packed", "padded"), goal(1.4, "sorted"))),
    *extra(Case("lstm", "lstm-tagger", TAGGER, "infer", 1, (goal(2, "packed", "padded"),))),
    *extra(*both("lstm", "10,000-way softmax", SOFTMAX, 20, goal(0.8, "torch"))),
    Case("nodes", "graph-conv", GRAPH_CONV, "train", 64, (Goal(2, SPARSE_FORMS, ("edges",)),)),
    Case("nodes", "graph-conv", GRAPH_CONV, "infer", 64, (Goal(2, SPARSE_FORMS, ("edges",)), goal(2, BASE))),
    *extra(Case("nodes", "graph-conv from C", GRAPH_CONV, "train", 64, epochs=3, from_c=True)),
    *both("nodes", "child-sum", CHILD_SUM, 25, goal(2, "level")),
    *both("graphs", "gat", GAT, 64, Goal(2.5, ("eager",), ("compiled",))),
    *both("graphs", "graph-sage", SAGE, 64, Goal(2, SPARSE_FORMS, ("edges", "compiled"))),
    *both("graphs", "mpnn", MPNN, 64, Goal(2, ("eager",), ("compiled",))),
    *both("transformer", "transformer-tagger", TRANSFORMER, 32, goal(1.4, "sorted"), goal(2, "padded", "unpadded")),
    *(case for tokens in (16, 128, 512) for width in (32, 64) for case in attention(tokens, width)),
    Case("structured", "bilstm-crf", CRF, "train", 32, (goal(2, "packed", "padded"), goal(1.4, "sorted"))),
    Case("structured", "biaffine-parser", PARSER, "train", 32, (goal(2, "packed", "padded"), goal(1.4, "sorted"))),
    *HM_FIFTH,
    *HM_OTHERS,
    HM_MASKED,
    *both("branching", "shift-reduce", SHIFT_REDUCE, 64, *PAUSING_GOALS),
    Case("branching", "seq2seq", SEQ2SEQ, "train", 64, PAUSING_GOALS),
    Case("branching", "seq2seq", DECODER, "infer", 64, PAUSING_GOALS),
    *NARROW_PARSERS,
    *PAUSES,
    *(case for pair in LARGE_GRAPHS for case in pair),
    *LONG_SEQUENCES,
    *LONG_ATTENTION,
    DEEP,
    *RANKS,
]
