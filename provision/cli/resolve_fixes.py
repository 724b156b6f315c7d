"""Rewords the resolver's fixes, which are edits of an inventory, as arguments of `provision resolve`."""

import shlex
from dataclasses import replace

from provision.inventory.yaml_file import parse_yaml
from provision.model.errors import Edit, Problem
from provision.model.settings import LATEST
from provision.model.values import as_typed
from provision.stack.fixes import worded
from provision.stack.frameworks.registry import FRAMEWORKS, usual_source


def _spec(framework: str, version: str) -> str:
    if version == LATEST:
        return framework
    return f"{framework}=={version}"


def _as_arguments(edit: Edit, source_was_given: bool) -> str:
    """Return words such as `--cuda 12.8,11.8` or `torch==2.5 --source pip`."""
    if edit.key == "pip":
        return shlex.join(parse_yaml(edit.value, ""))
    if edit.key == "file":
        return " ".join(f"--without {name}" for name in parse_yaml(edit.value, "")["without"])
    if edit.key not in FRAMEWORKS:
        versions = edit.value.strip("[]").replace(" ", "")
        return f"--{edit.key.replace('_', '-')} {versions}"
    value = parse_yaml(edit.value, "")
    if isinstance(value, dict):
        version, source = map(as_typed, value.values())
        return shlex.join([_spec(edit.key, version), "--source", source])
    words = [_spec(edit.key, as_typed(value)), *edit.brings]
    if source_was_given:  # the fix holds only with the usual source, so the user's own must be replaced
        words += ["--source", usual_source(edit.key)]
    return shlex.join(words)


def with_fixes_as_arguments(problem: Problem, source_was_given: bool) -> Problem:
    if not problem.fixes:
        return problem
    alternatives = []
    for fix in problem.fixes:
        arguments = " ".join(_as_arguments(edit, source_was_given) for edit in fix)
        alternatives.append(f"`{arguments}`{fix[-1].note}")
    hint = problem.hint.replace(worded(problem.fixes), "use " + ", or ".join(alternatives))
    return replace(problem, hint=hint)
