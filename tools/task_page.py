"""The task reference, from the tasks' own declarations."""

from collections.abc import Iterator

from provision.resources.arguments import Argument, declared
from provision.resources.registry import shared_with_ansible, task_class, task_names

_INTRODUCTION = """\
# Tasks

Every argument that a task takes is listed here; any other is refused. Bold ones are required.
[Roles](roles.md) has the keywords, and the differences from Ansible. `scripts/reference` writes this page."""


def _row(argument: Argument) -> str:
    name = f"**`{argument.shown_name}`**" if argument.required else f"`{argument.shown_name}`"
    names = ", ".join([name, *(f"`{alias}`" for alias in argument.aliases if alias != argument.shown_name)])
    default = "" if argument.required or argument.default in (None, "", ()) else argument.default
    text = " ".join(default) if isinstance(default, tuple) else str(default)
    shown = text and f"`{text.lower() if isinstance(default, bool) else text}`"
    choices = f": {', '.join(argument.choices)}" if argument.choices else ""
    return f"| {names} | {shown} | {argument.doc}{choices} |"


def _section(title: str, tasks: list[str]) -> Iterator[str]:
    yield f"## {title}"
    for name in tasks:
        resource = task_class(name)
        own = vars(resource).get("__annotations__", {})
        arguments = sorted(declared(resource), key=lambda a: (not a.required, a.name not in own))
        yield f"### {name}"
        yield str(resource.__doc__)
        yield "\n".join(["| Argument | Default | Meaning |", "|---|---|---|", *map(_row, arguments)])


def page() -> str:
    shared = shared_with_ansible()
    ours = [name for name in task_names() if name not in shared]
    parts = [_INTRODUCTION, *_section("Shared with Ansible", shared), *_section("Our own", ours)]
    return "\n\n".join(parts) + "\n"
