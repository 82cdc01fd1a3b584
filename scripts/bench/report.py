"""The benchmark's Markdown tables."""

from __future__ import annotations

from collections.abc import Iterator

from cases import Case, Result, Target
from claims import CLAIMS, Claim, Unmeasured

CASE_COLUMNS = ("Case", "Threads", "Pleat (peak MiB)", "Peers")


def row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def heading(columns: tuple[str, ...]) -> str:
    return f"{row(*columns)}\n{row('---', *['--:'] * (len(columns) - 1))}"


def verdict(met: bool) -> str:
    return "met" if met else "**not met**"


def bound(target: Target, figure: float) -> str:
    return f"{target.relation} {target.bound:g} {verdict(target.gap(figure) <= 1)}"


def marked(target: Target, figure: float) -> str:
    return f"{figure:.3g}" if target.gap(figure) <= 1 else f"**{figure:.3g}**"


def case_row(case: Case, threads: int, result: Result) -> str:
    name = case.name + "".join(f", {metric} {value:.2f}" for metric, value in result.metrics.items())
    peers = ", ".join(f"`{impl}` {peer.rate:,.0f} ({peer.peak_mib:.0f})" for impl, peer in result.peers.items())
    rate = f"{result.pleat.rate:,.0f} {case.model.data.unit}/s ({result.pleat.peak_mib:.0f})"
    return row(name, case.threads or threads, rate, peers)


def claim_cell(claim: Claim, results: dict[Case, Result]) -> str:
    try:
        if all(case in results for case in claim.cases):
            return marked(claim.target, claim.figure(*(results[case] for case in claim.cases)))
    except Unmeasured:
        pass
    return ""


def claim_table(results: dict[int, dict[Case, Result]]) -> Iterator[str]:
    """A column for each number of threads. A figure that misses its target is bold."""
    yield heading(("Figure", "Target", *(f"{threads} thread{'s' * (threads > 1)}" for threads in results)))
    for claim in CLAIMS:
        if any(cells := [claim_cell(claim, found) for found in results.values()]):
            yield row(claim.text, f"{claim.relation} {claim.bound:g}", *cells)
