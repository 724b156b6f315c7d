"""Errors and warnings for people."""

from collections.abc import Iterator
from typing import Literal

from rich.text import Text

from provision.cli.render.wrapping import sentence
from provision.model.errors import Problem

Severity = Literal["error", "warning"]

_STYLES = {"error": "bold red", "warning": "bold yellow"}
_HINT_LABEL = "hint: "


def problem_lines(problem: Problem, severity: Severity) -> Iterator[Text]:
    headline, *rest = str(problem).split("\n")
    yield sentence([(f"{severity}: ", _STYLES[severity])], (headline, "bold"))
    for line in rest:
        if line.startswith(_HINT_LABEL):
            yield sentence([(_HINT_LABEL, "cyan")], line.removeprefix(_HINT_LABEL))
        else:
            text = line.lstrip(" ")
            indent = line.removesuffix(text)
            yield sentence([indent], text)
