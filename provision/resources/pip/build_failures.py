"""Reads the output of a build that has failed."""

import re
from collections.abc import Sequence

from provision.model.errors import HostError

_MISSING_MODULE = re.compile(r"No module named '?(\w+)")
# Some setup scripts catch the failed import, and say in their own words that they want torch.
_ASKS_FOR_TORCH = re.compile(r"(?i)no-build-isolation|(install|requires?|need|import)\w* (py)?torch")
_TELLING = re.compile(r"(?i)\berror\b|Error:|fatal|Killed|No such file")
_PIPS_OWN = re.compile(
    r"subprocess-exited-with-error|originates from a subprocess|Failed (building|to build)|failed-wheel"
)
_OUT_OF_MEMORY = re.compile(r"Killed|out of memory|Cannot allocate memory|signal 9")
_MOST_LINES = 8
_LONGEST_LINE = 240


def missing_module(lines: Sequence[str]) -> str | None:
    """Return the module that the build could not import, if that is why it failed."""
    output = "\n".join(lines)
    if found := _MISSING_MODULE.search(output):
        return found[1]
    return "torch" if _ASKS_FOR_TORCH.search(output) else None


def build_error(name: str, lines: Sequence[str], troubles: Sequence[str]) -> HostError:
    """Return an error with the lines that say what went wrong. The last ones are seldom those."""
    telling = [line.strip() for line in lines if _TELLING.search(line) and not _PIPS_OWN.search(line)]
    short = [line for line in dict.fromkeys(telling) if len(line) <= _LONGEST_LINE]
    causes = short[:_MOST_LINES] or list(lines[-_MOST_LINES:])
    module = _MISSING_MODULE.search("\n".join(lines))
    if _OUT_OF_MEMORY.search("\n".join(telling)):
        hint = f"it ran out of memory; set `build: {{{name}: {{jobs: 1}}}}` in the env"
    elif module:
        hint = f"name the package that has `{module[1]}`, as in `build: {{{name}: {{needs: [{module[1]}]}}}}`"
    else:
        hint = f"the log has all its output; `build: {{{name}: ...}}` in the env can give it variables and packages"
    return HostError(f"{name} could not be built", [*troubles, *causes], hint)
