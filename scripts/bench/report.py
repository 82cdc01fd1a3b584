"""The benchmark's Markdown tables."""

from __future__ import annotations

from collections.abc import Iterator

from cases import CLAIMS, Case, Result, Target

CASE_COLUMNS = ("Case", "Threads", "Pleat", "Peers", "Ratio (to stock PyTorch)", "Target", "Peak MiB (peer's)")
CLAIM_COLUMNS = ("Figure", "Threads", "Measured", "Target")


def row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def heading(columns: tuple[str, ...]) -> str:
    return f"{row(*columns)}\n{row('---', *['--:'] * (len(columns) - 1))}"


def verdict(met: bool) -> str:
    return "met" if met else "**not met**"


def bound(target: Target, figure: float) -> str:
    return f"{target.relation} {target.bound:g} {verdict(target.gap(figure) <= 1)}"


def case_rows(case: Case, threads: int, result: Result) -> Iterator[str]:
    """A row for each goal, against the best of its peers."""
    name = case.name + "".join(f", {metric} {value:.2f}" for metric, value in result.metrics.items())
    rate, peak = f"{result.pleat.rate:,.0f} {case.model.data.unit}/s", f"{result.pleat.peak_mib:.0f}"
    if not result.peers:
        yield row(name, threads, rate, "", "", "", peak)
        return
    for goal in case.goals:
        rivals = result.rivals(goal)
        best = max(rivals.values(), key=lambda peer: peer.rate)
        ratio, stock_ratio = (result.pleat.rate / r for r in (best.rate, max(rivals[i].rate for i in goal.impls)))
        rates = ", ".join(f"`{impl}` {peer.rate:,.0f}" for impl, peer in rivals.items())
        ratios, target = f"{ratio:.2f} ({stock_ratio:.2f})", f"{goal.ratio:g}x {verdict(ratio >= goal.ratio)}"
        yield row(name, threads, rate, rates, ratios, target, f"{peak} ({best.peak_mib:.0f})")


def claim_rows(threads: int, results: dict[Case, Result]) -> Iterator[str]:
    for claim in CLAIMS:
        if all(case in results and (results[case].peers or not claim.needs_peers) for case in claim.cases):
            figure = claim.figure(*(results[case] for case in claim.cases))
            yield row(claim.text, threads, f"{figure:.3g}", bound(claim.target, figure))
