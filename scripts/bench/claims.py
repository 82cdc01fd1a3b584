"""The figures that follow from the cases, and their targets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean
from typing import Literal

import cases
from cases import BASE, CASES, TREES, Case, Goal, Result, Target, Timing


class Unmeasured(Exception):
    """The peer that a figure needs did not run."""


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


def best_peer(result: Result, impls: Sequence[str] = ()) -> Timing:
    if not (peers := [peer for impl, peer in result.peers.items() if not impls or impl in impls]):
        raise Unmeasured
    return max(peers, key=lambda peer: peer.rate)


def speed_ratio(goal: Goal, result: Result) -> float:
    return result.pleat.rate / best_peer(result, goal.impls + goal.extra_impls).rate


def over_others_peer(other: Result, result: Result) -> float:
    return result.pleat.rate / best_peer(other).rate


def of_goal(case: Case, goal: Goal) -> Claim:
    several = sum(BASE not in other.impls for other in case.goals) > 1 or BASE in goal.impls
    against = " or ".join(goal.impls + goal.extra_impls) if several else "the peer"
    return Claim(f"{case.name}: speed over {against}", [case], partial(speed_ratio, goal), "at least", goal.ratio)


def mean_ratio(*results: Result) -> float:
    return geometric_mean(result.pleat.rate / best_peer(result).rate for result in results)


def worst_memory_share(*results: Result) -> float:
    if not all(result.peers for result in results):
        raise Unmeasured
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


def growth_of_values(empty: Result, base: Result, other: Result) -> float:
    """The smallest input shows what the program and the weights take."""
    return (other.pleat.peak_mib - empty.pleat.peak_mib) / max(base.pleat.peak_mib - empty.pleat.peak_mib, 0.1)


CLAIMS = [
    Claim("treelstm training: geometric mean of the ratios", TREES["train"], mean_ratio, "at least", 2),
    Claim("treelstm inference: geometric mean of the ratios", TREES["infer"], mean_ratio, "at least", 2),
    *(of_goal(case, goal) for case in CASES for goal in case.goals if goal.ratio),
    Claim("text to plans, over the peer's inference on one thread", cases.TO_PLANS, over_others_peer, "at least", 15),
    Claim("scheduling's share of a training step", TREES["train"][:1], scheduling_share, "at most", 0.03),
    Claim("treelstm training: peak memory over the peer's", TREES["train"], worst_memory_share, "at most", 0.5),
    Claim(
        "peak memory of three epochs over one", [TREES["train"][0], cases.THREE_EPOCHS], memory_ratio, "at most", 1.05
    ),
    *(
        Claim(f"{case.title}: share of the time over share of the products", pair, time_over_products, "at most", 1.25)
        for case in (cases.HM_FIFTH[1], *cases.HM_OTHERS)
        for pair in [(cases.HM_MASKED, case)]
    ),
    Claim("shift-reduce H=32, train: two threads over one", cases.NARROW_PARSERS[::-1], time_ratio, "at least", 1.5),
    Claim("speed of two ranks over one", cases.RANKS[::-1], time_ratio, "at least", 1.7),
    Claim("microseconds for a pause", cases.PAUSES[:2], pause_microseconds, "at most", 1),
    Claim("time for a round, on a tape ten times as long", cases.PAUSES[1:], time_ratio, "at most", 1.25),
    *(
        Claim(
            f"{pair[0].model.source}: {what} for ten times the {pair[0].model.data.unit}",
            pair,
            figure,
            "at most",
            12 if what == "time" and pair in cases.LARGE_GRAPHS else 11,
        )
        for pair in (*cases.LARGE_GRAPHS, cases.LONG_SEQUENCES)
        for what, figure in (("time", time_ratio), ("memory", memory_ratio))
    ),
    *(
        Claim(f"{pair[1].title}: peak memory over the peer's", pair[1:], worst_memory_share, "at most", 1)
        for pair in cases.LARGE_GRAPHS
    ),
    Claim("memory for the values of 4,000 tokens over 400", cases.LONG_ATTENTION, growth_of_values, "at most", 12),
    Claim(f"{cases.DEEP.title}: peak memory over base", [cases.DEEP], worst_memory_share, "at most", 0.25),
]
