"""Every task and role that some plays could reach, found without any variable.

Where an include's file is a template, each file that it could mean counts.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from provision.model.errors import Citation, InputError
from provision.model.values import PlacedDict
from provision.tasks.keywords import RESULT_KEYWORDS
from provision.tasks.load import Library, RoleFiles
from provision.tasks.parse import find_task_file
from provision.tasks.tree import INCLUDES_OF_ROLES, INCLUDES_OF_TASKS, Block, Node, Play, Role, RoleUse, Task

_YAML_SUFFIXES = (".yml", ".yaml")


class Reachable(NamedTuple):
    task: Task
    role: Role
    tags: frozenset[str]  # its own and those that it inherits


def task_folders(role: Role, play: Play) -> tuple[Path, ...]:
    """Return the folders in which a role's includes look for their files."""
    folders = [role.folder / "tasks", role.folder / "handlers", role.folder]
    if role.is_playbook:
        folders.reverse()
    elif play.own:
        folders.append(play.own.folder)
    return tuple(folders)


def role_tags(role: Role, play: Play) -> frozenset[str]:
    """A role's name is a tag of its tasks. In a playbook only ours are, so that tags select as in Ansible."""
    if play.own is None or role.is_bundled:
        return frozenset([role.name])
    return frozenset()


class Survey:
    def __init__(self, library: Library, plays: Iterable[Play] = ()) -> None:
        self.library = library
        self.tasks: list[Reachable] = []
        self.roles: dict[Role, None] = {}
        self.imported_roles: dict[Play, list[Role]] = {}  # those whose variables the whole play sees
        self.keywords: set[str] = set()  # all that are used anywhere
        self.is_complete = True  # false if an include could lead to tasks that were not found
        self._files: dict[Path, None] = {}  # playbooks, and the files that they include
        self._seen: set[tuple[object, frozenset[str]]] = set()
        for play in plays:
            self._add_play(play)

    def _add_play(self, play: Play) -> None:
        self.imported_roles[play] = []
        self._seen.clear()
        self.keywords.update(play.keywords)
        for use in play.roles:
            self._add_role(use, play, play.tags)
        if play.own and play.file:
            self.roles[play.own] = None
            self._files[play.file] = None
            self._files.update(dict.fromkeys(_literal_vars_files(play, play.own.folder)))
            nodes = (*play.pre_tasks, *play.tasks, *play.post_tasks, *play.handlers)
            self._add_nodes(nodes, play.own, play, play.tags)

    def _is_new(self, thing: object, tags: frozenset[str]) -> bool:
        if (thing, tags) in self._seen:
            return False
        self._seen.add((thing, tags))
        return True

    def _add_role(self, use: RoleUse, play: Play, tags: frozenset[str]) -> None:
        role = use.role
        tags |= use.tags | role_tags(role, play)
        self.keywords.update(use.keywords)
        if not self._is_new(role, tags):
            return
        for dependency in role.dependencies:
            self._add_role(dependency, play, tags)
        self.roles[role] = None
        self._add_nodes((*role.tasks, *role.handlers), role, play, tags)

    def _add_nodes(self, nodes: Sequence[Node], role: Role, play: Play, tags: frozenset[str]) -> None:
        for node in nodes:
            self.keywords.update(node.keywords)
            if isinstance(node, Block):
                self._add_nodes((*node.children, *node.rescue, *node.always), role, play, tags | node.tags)
                continue
            self.tasks.append(Reachable(node, role, tags | node.tags))
            if role.is_playbook:
                self._files[node.file] = None
            if node.action in (*INCLUDES_OF_TASKS, *INCLUDES_OF_ROLES):
                self.add_included(node, role, play, tags)

    def add_included(self, task: Task, role: Role, play: Play, tags: frozenset[str] = frozenset()) -> None:
        """Add what an include could bring. Its errors are left to the walk, which knows whether it is reached."""
        self.imported_roles.setdefault(play, [])
        applied = task.arguments.get("apply")
        if task.action.startswith("import"):
            tags |= task.tags
        elif isinstance(applied, PlacedDict):
            self.keywords.update(applied)
            tags |= frozenset(re.findall(r"[\w.-]+", str(applied.get("tags", ""))))

        if task.action in INCLUDES_OF_ROLES:
            with suppress(InputError):
                self._add_included_role(task, role, play, tags)
            return
        name = task.literal("file")
        if name is None:
            self.is_complete = self.is_complete and not role.is_playbook  # a playbook's files may be anywhere
            self._add_files(_yaml_files_in(role.folder / "tasks"), role, play, tags)
        elif path := find_task_file(name, task.file, task_folders(role, play)):
            self._add_files([path], role, play, tags)

    def _add_files(self, paths: Iterable[Path], role: Role, play: Play, tags: frozenset[str]) -> None:
        for path in paths:
            if self._is_new(path, tags):
                with suppress(InputError):
                    self._add_nodes(self.library.tasks(path, task_folders(role, play)), role, play, tags)

    def _add_included_role(self, task: Task, beside: Role, play: Play, tags: frozenset[str]) -> None:
        name = task.literal("name")
        if name is None:
            self.is_complete = False
            return
        files = RoleFiles(
            *(task.literal(f"{part}_from") or "main" for part in ("tasks", "handlers", "defaults", "vars"))
        )
        role = self.library.role(Citation(task.place, name), beside, play.own.folder if play.own else None, files)
        if task.action == "import_role" and task.arguments.get("public") is not False:
            self.imported_roles[play].append(role)
        self._add_role(RoleUse(role), play, tags)
        if "tasks_from" in task.arguments and task.literal("tasks_from") is None:
            self._add_files(_yaml_files_in(role.folder / "tasks"), role, play, tags)

    @cached_property
    def variables_set(self) -> frozenset[str]:
        """The variables that any task sets, with `set_fact` or `register`."""
        names: set[str] = set()
        for task, _, _ in self.tasks:
            names.update(task.variables_set)
        return frozenset(names)

    @property
    def uses_results(self) -> bool:
        """Whether any task or handler stores its result, or judges it."""
        has_probes = any(task.resource.only_reads for task, _, _ in self.tasks)
        return has_probes or self.may_use(*RESULT_KEYWORDS)

    def may_use(self, *keywords: str) -> bool:
        return not self.is_complete or not self.keywords.isdisjoint(keywords)

    @property
    def playbook_files(self) -> list[Path]:
        return list(self._files)

    def mentions(self, pattern: re.Pattern[str], with_ours: bool = True) -> bool:
        """Return whether the pattern is in the text of any play, task, variable file or template."""
        if any(pattern.search(path.read_text("utf-8", "replace")) for path in self._files):
            return True
        roles_by_folder = {role.folder: role for role in self.roles}
        return any(role.mentions(pattern) for role in roles_by_folder.values() if not role.is_bundled or with_ours)


def _yaml_files_in(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.rglob("*")) if path.suffix in _YAML_SUFFIXES]


def _literal_vars_files(play: Play, folder: Path) -> list[Path]:
    listed = play.keywords.get("vars_files") or []
    paths = [folder / str(name) for name in (listed if isinstance(listed, list) else [listed])]
    return [path for path in paths if path.is_file()]
