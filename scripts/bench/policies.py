"""The suite `policies`: the steps that each policy takes on each bundled model. These are counts, not times."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

import report
from pleat import run
from samples import MODELS

POLICIES = ("none", "depth", "agenda", "default")
EXAMPLES, BATCH, HIDDEN = 64, 32, 8
TOLERANCE = 1.02  # over the lower bound, for trees and chains


def count_steps(model: str, folder: Path) -> list[Any]:
    """`profile`'s report for each policy: of plans, or of a tape if the calls are not known ahead."""
    traces, plans, checkpoint = folder / "traces.h5", folder / "plans.h5", folder / "start.h5"
    run("parse-to-trace -m", model, *MODELS[model].write(folder, HIDDEN, EXAMPLES), "-o", traces)
    reports = [json.loads(run(f"profile --json -b {BATCH} --policy {policy}", traces)) for policy in POLICIES]
    if not reports[0]["examples_not_counted"]:
        return reports

    def of_tape(policy: str) -> Any:
        run(f"schedule -b {BATCH} --policy {policy}", traces, "-o", plans)
        run("run-forward -j 1 --tape -c", checkpoint, plans, "-o", tape := folder / "tape.h5")
        return json.loads(run("profile --json", tape))

    run("checkpoint init --seed 1", traces, "-o", checkpoint)
    return list(map(of_tape, POLICIES))


def tabulate(scratch: Path, only: re.Pattern[str]) -> bool:
    """Returns whether every model met its target."""
    print(f"Steps for {EXAMPLES} examples in batches of {BATCH}. The lower bound takes no account of pauses.\n")
    print(report.heading(("Model", *(f"`{policy}`" for policy in POLICIES), "Lower bound", "The default's target")))
    all_met = True
    for model in filter(only.search, MODELS):
        folder = scratch / f"policies-{model}"
        folder.mkdir()
        reports = count_steps(model, folder)
        steps, bound = [counts["steps"] for counts in reports], reports[-1]["steps_lower_bound"]
        tight = MODELS[model].tree_or_chain
        met = 0 < steps[-1] == min(steps) and (not tight or steps[-1] <= TOLERANCE * bound)
        target = f"fewest{', near the bound' * tight}: {report.verdict(met)}"
        print(report.row(model, *(f"{count:,}" for count in (*steps, bound)), target))
        all_met &= met
    return all_met
