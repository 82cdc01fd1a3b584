"""Runs profile(1), which is installed with the package."""

from __future__ import annotations

import html
import subprocess

from ._native import Error


class Profile:
    """A page with pictures of how examples batch, and of where the time goes. A notebook shows it."""

    def __init__(self, page: str) -> None:
        self.html = page

    def _repr_html_(self) -> str:
        return f'<iframe srcdoc="{html.escape(self.html)}" style="width: 100%; height: 50em; border: 0"></iframe>'

    def __repr__(self) -> str:
        return "<a profile: show it in a notebook, or write its .html to a file>"


def find_tool() -> str:
    """The installed one, which need not be on the PATH."""
    from importlib import metadata  # slow to import

    for distribution in metadata.distributions(name="pleat"):
        for file in distribution.files or ():
            if file.parts[-2:] == ("bin", "profile"):
                return str(file.locate())
    return "profile"


def make_profile(arguments: list[str]) -> Profile:
    done = subprocess.run([find_tool(), "--html", *arguments], capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise Error(done.stderr.strip())
    return Profile(done.stdout)
