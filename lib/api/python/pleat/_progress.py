"""The progress bar of training, for a terminal or a notebook."""

from __future__ import annotations

import sys
import time
from typing import Any

WIDTH, SECONDS_BETWEEN_DRAWS = 24, 0.1


def scores(summary: dict[str, Any]) -> str:
    named = {"loss": summary.get("loss"), **summary.get("metrics", {})}
    return ", ".join(f"{name} {value:.4g}" for name, value in named.items() if value is not None)


class Bar:
    def __init__(self) -> None:
        self.live = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self.drawn_at, self.length = 0.0, 0

    def write(self, text: str, end: str) -> None:
        print("\r" * bool(self.length) + text.ljust(self.length), end=end, file=sys.stderr, flush=True)
        self.length = 0 if end else len(text)

    def step(self, epoch: int, done: int, total: int, loss: float) -> None:
        if self.live and time.monotonic() > self.drawn_at + SECONDS_BETWEEN_DRAWS:
            self.drawn_at = time.monotonic()
            filled = "#" * (WIDTH * done // max(total, 1))
            self.write(f"epoch {epoch} [{filled:{WIDTH}}] {done}/{total}  loss {loss:.4g}", "")

    def report(self, report: dict[str, Any]) -> None:
        step = f", step {report['steps']}" if "progress" in report else ""
        valid = f"; valid {scores(report['valid'])}" if "valid" in report else ""
        best = " (best)" if report.get("best") else ""
        self.write(f"epoch {report['epoch']}{step} ({report['seconds']:.1f} s): {scores(report)}{valid}{best}", "\n")

    def close(self) -> None:
        if self.length:
            self.write("", "\r")
