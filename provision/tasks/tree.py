"""Plays and roles as they are written: a tree of blocks and tasks, with no template filled in."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from provision.model.errors import Place, Problem
from provision.model.values import PlacedDict, Template
from provision.resources.base import Resource

_PACKAGE = Path(__file__).resolve().parent.parent
# The bundled roles are inside the package in a wheel, and beside it in a checkout.
BUNDLED = _PACKAGE / "roles" if (_PACKAGE / "roles").is_dir() else _PACKAGE.parent / "roles"

INCLUDES_OF_TASKS = ("include_tasks", "import_tasks")
INCLUDES_OF_ROLES = ("include_role", "import_role")


@dataclass(frozen=True)
class Task:
    action: str  # the short name of a task of ours, or the name of a module that ansible-core is to run
    resource: type[Resource]
    arguments: PlacedDict  # under their own names, not aliases
    keywords: PlacedDict
    place: Place
    file: Path
    tags: frozenset[str]
    more_arguments: Template | None = None  # as in `args: "{{ options }}"`
    free_text: str | None = None  # the bare text of a module that is not ours
    # What is wrong with its arguments. That stops only a host that would run the task.
    problems: tuple[Problem, ...] = ()

    @property
    def name(self) -> str:
        return str(self.keywords.get("name") or self.action)

    @property
    def register(self) -> str | None:
        """The variable that gets the task's result."""
        return self.keywords.get("register")

    @property
    def variables_set(self) -> list[str]:
        """The variables that the task sets, with `set_fact` or `register`."""
        names = list(self.arguments) if self.action == "set_fact" else []
        if self.register:
            names.append(self.register)
        return names

    @property
    def removes_packages(self) -> bool:
        """Whether the task says in plain words that it removes packages, whichever those turn out to be."""
        return self.action in ("apt", "package") and self.literal("state") in ("absent", "removed")

    def literal(self, argument: str) -> str | None:
        """Return an argument if it is plain text, and so is known without any variable."""
        value = self.arguments.get(argument)
        if isinstance(value, str) and not isinstance(value, Template):
            return value
        return None


@dataclass(frozen=True)
class Block:
    """A `block`, or the file that an `import_tasks` names. Its keywords apply to every task inside."""

    children: tuple["Node", ...]
    keywords: PlacedDict
    tags: frozenset[str]
    rescue: tuple["Node", ...] = ()
    always: tuple["Node", ...] = ()


@dataclass(frozen=True, eq=False)
class RoleUse:
    """A role where a play, a dependency or an include names it. Its keywords apply to every task of the role."""

    role: "Role"
    keywords: PlacedDict = field(default_factory=PlacedDict)
    parameters: PlacedDict = field(default_factory=PlacedDict)
    tags: frozenset[str] = frozenset()
    may_repeat: bool = False  # it runs even if it has run with the same parameters


Node = Task | Block


def tasks_in(nodes: tuple[Node, ...]) -> list[Task]:
    """Return the tasks at every depth, in the order written."""
    tasks = []
    for node in nodes:
        if isinstance(node, Block):
            tasks += tasks_in((*node.children, *node.rescue, *node.always))
        else:
            tasks.append(node)
    return tasks


@dataclass(frozen=True, eq=False)
class Role:
    """A role. The tasks that stand in a playbook itself count as a role too, whose folder is the playbook's."""

    name: str
    folder: Path
    tasks: tuple[Node, ...] = ()
    handlers: tuple[Node, ...] = ()
    defaults: PlacedDict = field(default_factory=PlacedDict)
    vars: PlacedDict = field(default_factory=PlacedDict)
    dependencies: tuple[RoleUse, ...] = ()
    allows_duplicates: bool = False
    collections: tuple[str, ...] = ()  # where its modules are looked for
    is_playbook: bool = False

    @property
    def is_bundled(self) -> bool:
        return self.folder.parent == BUNDLED

    def with_dependencies(self) -> list["Role"]:
        """Return the roles that this one needs, at any depth and in running order, and last itself."""
        roles = []
        for use in self.dependencies:
            roles += use.role.with_dependencies()
        return [*dict.fromkeys(roles), self]

    def files(self, *parts: str) -> Iterator[Path]:
        """Yield the files in these folders of the role, at any depth."""
        for part in parts:
            for path in sorted((self.folder / part).rglob("*")):
                if path.is_file() and "__pycache__" not in path.parts:
                    yield path

    def mentions(self, pattern: re.Pattern[str]) -> bool:
        """Return whether the pattern is in the text of any of the role's tasks, variables or templates."""
        for path in self.files("tasks", "handlers", "defaults", "vars", "templates"):
            if pattern.search(path.read_text("utf-8", "replace")):
                return True
        return False


@dataclass(frozen=True, eq=False)
class Play:
    """A play of a playbook, or the roles that an inventory gives a host."""

    roles: tuple[RoleUse, ...] = ()
    id: str = ""  # starts the ids of its tasks, so that they differ from those of the host's other plays
    # The rest is for a play of a playbook.
    number: int = 0
    own: Role | None = None  # what its own tasks and handlers belong to
    file: Path | None = None
    keywords: PlacedDict = field(default_factory=PlacedDict)
    imports: tuple[PlacedDict, ...] = ()  # the keywords of each `import_playbook` that leads to it
    tags: frozenset[str] = frozenset()
    pre_tasks: tuple[Node, ...] = ()
    tasks: tuple[Node, ...] = ()
    post_tasks: tuple[Node, ...] = ()
    handlers: tuple[Node, ...] = ()
    max_fail_percentage: float | None = None  # if more of a batch's hosts than this fail, the others stop

    @cached_property
    def variables(self) -> PlacedDict:
        """The play's `vars`. As in Ansible, those of an `import_playbook` win over them."""
        variables = PlacedDict()
        for keywords in (self.keywords, *reversed(self.imports)):
            variables.absorb(keywords.get("vars", PlacedDict()))
        return variables

    @property
    def handler_suffix(self) -> str:
        """Ends the name under which a host owes a handler, so that one of that name in another play cannot take it."""
        if self.file is None:
            return ""
        return f" (of {self.keywords.get('name') or self.keywords['hosts']}, in {self.file.name})"

    @property
    def name(self) -> str:
        return str(self.keywords.get("name") or f"play {self.number}")
