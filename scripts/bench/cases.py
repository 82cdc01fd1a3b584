"""What is timed, and the targets that it is held to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import geometric_mean
from typing import Literal

import datasets
from datasets import Dataset

HERE = Path(__file__).parent
ON_OPENBLAS = "+openblas"  # ends the name of a peer that ran on it
Mode = Literal["train", "infer"]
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

    ratio: float
    impls: tuple[str, ...]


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
    from_c: bool = False  # data/examples/graph-conv.c does the training, and reads the graphs as text

    @property
    def name(self) -> str:
        return f"{self.title}, batch {self.batch}, {self.mode}" + (f", {self.epochs} epochs" if self.epochs > 1 else "")

    @property
    def impls(self) -> list[str]:
        return [impl for goal in self.goals for impl in goal.impls]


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

    def rivals(self, goal: Goal) -> dict[str, Timing]:
        return {name: peer for name, peer in self.peers.items() if name.removesuffix(ON_OPENBLAS) in goal.impls}


@dataclass(frozen=True)
class Target:
    text: str
    relation: Literal["at least", "at most"]
    bound: float

    def gap(self, figure: float) -> float:
        """By what factor the figure misses the bound: 1 or less if it is met."""
        return self.bound / figure if self.relation == "at least" else figure / self.bound


@dataclass(frozen=True)
class Claim:
    """A figure drawn from the results of several cases, and its bound."""

    text: str
    cases: Sequence[Case]
    figure: Callable[..., float]
    relation: Literal["at least", "at most"]
    bound: float

    @property
    def target(self) -> Target:
        return Target(self.text, self.relation, self.bound)

    @property
    def needs_peers(self) -> bool:
        return self.figure in (mean_ratio, worst_memory_share)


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
    return Case("branching", title, model, "infer", 64)


SIZES = ((150, 25), (256, 64), (512, 256))
TREES = {mode: [treelstm(*size, mode, goal(1.5, "manual", "level")) for size in SIZES] for mode in MODES}
TREES["train"][0] = replace(TREES["train"][0], profiled=True)
THREE_EPOCHS = replace(treelstm(150, 25, "train"), epochs=3)
MANUAL_INFERENCE = treelstm(150, 25, "infer", goal(1.5, "manual"))
TREE_GRU = Model("tree-gru", datasets.SST, "torch_tree_gru", "H=173 E=101")

TAGGER = Model("lstm-tagger", datasets.SENTENCES, "torch_lstm")
SOFTMAX = Model(str(HERE / "softmax.pleat"), datasets.EVEN_WORDS, "sgemm", checked_with=None)

GRAPH_CONV = Model("graph-conv", datasets.PROTEINS, "torch_graph_conv")
CHILD_SUM = Model("child-sum", datasets.SICK, "torch_child_sum")

SHIFT_REDUCE = Model("shift-reduce", datasets.LISTOPS, "torch_shift_reduce")
SEQ2SEQ = Model("seq2seq", datasets.REVERSALS, "torch_seq2seq")
DECODER = replace(SEQ2SEQ, data=datasets.PROMPTS, taught_on=datasets.REVERSALS, checked_with=None)
PAUSING_GOALS = (goal(2, "batched"), goal(10, "single"))
HM_FIFTH = both("branching", "hm-lstm, 20% boundaries", hm_lstm(20), 64, goal(2, "masked"))
HM_OTHERS = [Case("branching", f"hm-lstm, {rate}% boundaries", hm_lstm(rate), "infer", 64) for rate in (5, 50)]
HM_MASKED = Case("branching", "hm-lstm, masked", hm_lstm(20, skip=False), "infer", 64)
PAUSES = [
    chain("1,000 steps without pauses", 1280, 1000, read=False),
    chain("1,000 pauses", 1280, 1000),
    chain("10,000 pauses", 128, 10_000),
]

RANKS = [
    replace(treelstm(256, 256, "train"), suite="ranks", title=f"treelstm H=256, mpirun -n {n}", epochs=3, ranks=n)
    for n in (1, 2)
]

BIG_GRAPHS = [
    Case("scaling", f"graph-conv, {edges:,} edges", Model("graph-conv", datasets.one_graph(edges)), "train", 2)
    for edges in (100_000, 1_000_000)
]
LONG_SEQUENCES = [
    Case("scaling", f"lstm-tagger, {n:,} steps", Model("lstm-tagger", datasets.one_sequence(n), "", "H=64"), "train", 1)
    for n in (10_000, 100_000)
]

CASES = [
    *TREES["train"],
    *TREES["infer"],
    treelstm(256, 1, "infer", goal(2.6, "manual", "level", "naive")),
    THREE_EPOCHS,
    *both("treelstm", "tree-gru H=173 E=101", TREE_GRU, 37, goal(2, "level")),
    Case("lstm", "lstm-tagger", TAGGER, "train", 32, (goal(2.5, "packed", "padded"), goal(1.4, "sorted"))),
    Case("lstm", "lstm-tagger", TAGGER, "infer", 32, (goal(2, "packed", "padded"), goal(1.4, "sorted"))),
    Case("lstm", "lstm-tagger", TAGGER, "infer", 1, (goal(2, "packed", "padded"),)),
    *both("lstm", "10,000-way softmax", SOFTMAX, 20, goal(0.8, "numpy", "torch")),
    *both("graphs", "graph-conv", GRAPH_CONV, 64, goal(2, "edges", "csr", "weighted")),
    Case("graphs", "graph-conv from C", GRAPH_CONV, "train", 64, epochs=3, from_c=True),
    *both("graphs", "child-sum", CHILD_SUM, 25, goal(2, "level")),
    *HM_FIFTH,
    *HM_OTHERS,
    HM_MASKED,
    *both("branching", "shift-reduce", SHIFT_REDUCE, 64, *PAUSING_GOALS),
    Case("branching", "seq2seq", SEQ2SEQ, "train", 64, PAUSING_GOALS),
    Case("branching", "seq2seq", DECODER, "infer", 64, PAUSING_GOALS),
    *PAUSES,
    *BIG_GRAPHS,
    *LONG_SEQUENCES,
    *RANKS,
]


def mean_ratio(*results: Result) -> float:
    return geometric_mean(result.pleat.rate / max(peer.rate for peer in result.peers.values()) for result in results)


def worst_memory_share(*results: Result) -> float:
    return max(result.pleat.peak_mib / min(peer.peak_mib for peer in result.peers.values()) for result in results)


def scheduling_share(result: Result) -> float:
    return result.scheduling_share


def time_ratio(base: Result, other: Result) -> float:
    return other.pleat.seconds / base.pleat.seconds


def memory_ratio(base: Result, other: Result) -> float:
    return other.pleat.peak_mib / base.pleat.peak_mib


def pause_microseconds(without: Result, pausing: Result) -> float:
    return 1e6 * (1 / pausing.pleat.rate - 1 / without.pleat.rate)


def hm_products(rate1: float, rate2: float) -> float:
    """H x H products in one step, for independent boundaries. The characters' own is shared, and so left out."""
    middle_runs = rate1 + rate2 - rate1 * rate2
    return 4 * (1 + rate1) + 4 * (middle_runs + rate1 + rate2) + 8 * rate2 + 3


def time_over_products(masked: Result, skipping: Result) -> float:
    share = hm_products(skipping.metrics["rate1"], skipping.metrics["rate2"]) / hm_products(1, 1)
    return time_ratio(masked, skipping) / share


CLAIMS = [
    Claim("treelstm training: geometric mean of the ratios", TREES["train"], mean_ratio, "at least", 2),
    Claim("treelstm inference: geometric mean of the ratios", TREES["infer"], mean_ratio, "at least", 2),
    Claim("scheduling's share of a training step", TREES["train"][:1], scheduling_share, "at most", 0.03),
    Claim("treelstm training: peak memory over the peer's", TREES["train"], worst_memory_share, "at most", 0.5),
    Claim("peak memory of three epochs over one", [TREES["train"][0], THREE_EPOCHS], memory_ratio, "at most", 1.05),
    *(
        Claim(f"{case.title}: share of the time over share of the products", cases, time_over_products, "at most", 1.25)
        for case in (HM_FIFTH[1], *HM_OTHERS)
        for cases in [(HM_MASKED, case)]
    ),
    Claim("speed of two ranks over one", RANKS[::-1], time_ratio, "at least", 1.7),
    Claim("microseconds for a pause", PAUSES[:2], pause_microseconds, "at most", 1),
    Claim("time for a round, on a tape ten times as long", PAUSES[1:], time_ratio, "at most", 1.25),
    *(
        Claim(f"{what} for ten times the {size}", cases, figure, "at most", 11)
        for size, cases in (("edges", BIG_GRAPHS), ("steps", LONG_SEQUENCES))
        for what, figure in (("time", time_ratio), ("memory", memory_ratio))
    ),
]
