"""A play: the tasks of a host's roles that a run selects, in the order in which they run. Nothing is rendered yet."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from provision.model.errors import Place, Problem, bad_input, suggest
from provision.model.values import PlacedDict
from provision.resources.system.check_task import Check
from provision.resources.system.set_fact_task import SetFact
from provision.tasks.keywords import RESULT_KEYWORDS
from provision.tasks.tree import Block, Node, Role, Task

AFTER_ENVS = "after_envs"  # a tag
_ROLES_THAT_BUILD_ENVS = ("conda", "frameworks")


@dataclass(frozen=True)
class PlayTask:
    """A task at its place in a play."""

    id: str  # such as `driver/tasks/4/2`, for the second task in the block that is the role's fourth entry
    role: Role
    written: Task
    blocks: tuple[Block, ...]  # those around it, the outermost first
    is_handler: bool

    @property
    def name(self) -> str:
        return self.written.name

    @property
    def tags(self) -> frozenset[str]:
        return self.written.tags.union(*(block.tags for block in self.blocks))

    @property
    def keyword_layers(self) -> list[PlacedDict]:
        """The keywords of each block around the task, and last the task's own."""
        return [*(block.keywords for block in self.blocks), self.written.keywords]

    @property
    def is_check(self) -> bool:
        return self.written.resource is Check

    @property
    def sets_facts(self) -> bool:
        return self.written.resource is SetFact

    @property
    def is_passed_over(self) -> bool:
        """Whether the run takes only the checks of this task's role, and the `set_fact`s that those may need."""
        return self.role.checks_only and not self.is_check and not self.sets_facts

    @property
    def variables_set(self) -> list[str]:
        """The variables that the task sets, with `set_fact` or `register`."""
        names = list(self.written.arguments) if self.sets_facts else []
        if self.written.register:
            names.append(self.written.register)
        return names


@dataclass(frozen=True)
class Selection:
    """Which tasks a run takes, by `--tags` and `--skip-tags`. A role's name is a tag of all its tasks."""

    tags: frozenset[str] = frozenset()
    skip_tags: frozenset[str] = frozenset()

    def includes(self, task: PlayTask) -> bool:
        own_tags = task.tags
        if self.skip_tags & {*own_tags, task.role.name}:
            return False
        if self.tags & own_tags:
            return True
        if "never" in own_tags:
            return False
        return not self.tags or "always" in own_tags or bool(self.tags & {"all", task.role.name})


def _flatten(
    role: Role, nodes: tuple[Node, ...], parent_id: str, blocks: tuple[Block, ...], is_handler: bool
) -> list[PlayTask]:
    tasks = []
    for position, node in enumerate(nodes, 1):
        node_id = f"{parent_id}/{position}"
        if isinstance(node, Block):
            tasks += _flatten(role, node.children, node_id, (*blocks, node), is_handler)
        else:
            tasks.append(PlayTask(node_id, role, node, blocks, is_handler))
    return tasks


def _in_running_order(tasks: list[PlayTask]) -> list[PlayTask]:
    """Move the tasks that are tagged `after_envs` behind the last task that builds an env.

    Without a lock, nobody knows what conda and pip will download until they run. So removals wait for them.
    """
    end = 0
    for index, task in enumerate(tasks):
        if task.role.name in _ROLES_THAT_BUILD_ENVS:
            end = index + 1
    first = [task for task in tasks[:end] if AFTER_ENVS not in task.tags]
    waiting = [task for task in tasks[:end] if AFTER_ENVS in task.tags]
    return [*first, *waiting, *tasks[end:]]


@dataclass(frozen=True)
class Play:
    roles: tuple[Role, ...] = ()
    selection: Selection = field(default_factory=Selection)
    name: str = ""  # starts the ids of its tasks, so that they differ from those of the host's other plays

    def _role_ids(self) -> list[str]:
        """Return an id for each role. A role may be listed twice."""
        times_seen = Counter[str]()
        ids = []
        for role in self.roles:
            role_id = f"{self.name}:{role.name}" if self.name else role.name
            if times_seen[role.name]:
                role_id += f"+{times_seen[role.name]}"
            times_seen[role.name] += 1
            ids.append(role_id)
        return ids

    @cached_property
    def tasks(self) -> list[PlayTask]:
        """Every task in running order, including those that the run leaves out."""
        tasks = []
        for role, role_id in zip(self.roles, self._role_ids(), strict=True):
            tasks += _flatten(role, role.tasks, f"{role_id}/tasks", (), is_handler=False)
        return _in_running_order(tasks)

    @cached_property
    def handlers(self) -> list[PlayTask]:
        """Every handler. Those of one name are together, where the first of them was written."""
        by_name: dict[str, list[PlayTask]] = {}
        for role, role_id in zip(self.roles, self._role_ids(), strict=True):
            for handler in _flatten(role, role.handlers, f"{role_id}/handlers", (), is_handler=True):
                by_name.setdefault(handler.name, []).append(handler)
        return [handler for same_name in by_name.values() for handler in same_name]

    @property
    def uses_results(self) -> bool:
        """Whether any task or handler stores its result, or judges it."""
        for task in (*self.tasks, *self.handlers):
            if any(keyword in task.written.keywords for keyword in RESULT_KEYWORDS):
                return True
        return False

    @cached_property
    def has_all_checks(self) -> bool:
        """Whether no tag has left out a check that a plain run would make."""
        for task in self.tasks:
            if task.is_check and not self.selection.includes(task) and "never" not in task.tags:
                return False
        return True

    def runs_any(self, *actions: str) -> bool:
        """Return whether the run has a task of one of these kinds."""
        return any(task.written.action in actions and self.selection.includes(task) for task in self.tasks)

    def unknown_handlers(self) -> list[Problem]:
        """Return a problem for each `notify` that names no handler."""
        names = {handler.name for handler in self.handlers}
        problems: list[Problem] = []
        for task in (*self.tasks, *self.handlers):
            for cite in task.written.notify:
                if cite.text not in names:
                    hint = suggest(cite.text, names) if names else "define it in handlers/main.yaml"
                    problems += bad_input(f"there is no handler `{cite.text}`", cite.place, hint).problems
        return problems


def check_tags(plays: Sequence[Play], selection: Selection) -> None:
    """Refuse a tag on the command line that no task has."""
    if not selection.tags and not selection.skip_tags:
        return
    known = {"all", "always", "never"}
    for play in plays:
        for task in play.tasks:
            known.update(task.tags, [task.role.name])
    for flag, tags in (("--tags", selection.tags), ("--skip-tags", selection.skip_tags)):
        unknown = sorted(tags - known)
        if unknown:
            raise bad_input(f"no task has the tag `{unknown[0]}`", Place(flag), suggest(unknown[0], known))
