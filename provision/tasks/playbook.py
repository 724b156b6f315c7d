"""All that a run has one host go through: the plays of a playbook, or one play of the inventory's roles."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from provision.model.errors import Place, bad_input, suggest
from provision.tasks.load import Library
from provision.tasks.survey import Survey
from provision.tasks.tree import Play, Role, RoleUse

_SPECIAL_TAGS = ("all", "always", "never", "tagged", "untagged")


@dataclass(frozen=True)
class Selection:
    """Which tasks a run takes, by `--tags` and `--skip-tags`."""

    tags: frozenset[str] = frozenset()
    skip_tags: frozenset[str] = frozenset()

    def includes(self, tags: frozenset[str], role_names: Iterable[str] = ()) -> bool:
        """`role_names` are those of the tags that are only a role's name, which does not select a `never` task."""
        own_tags = tags.difference(role_names)
        kind = "tagged" if own_tags else "untagged"
        if self.skip_tags & {*tags, kind}:
            return False
        if "all" in self.skip_tags and "always" not in tags:
            return False
        if self.tags & own_tags:
            return True
        if "never" in tags:
            return False
        return not self.tags or "always" in tags or bool(self.tags & {"all", kind, *tags})


@dataclass(frozen=True)
class Fleetwide:
    """What a host's walk needs to know of the other hosts in the run."""

    # For each play, by its number, the hosts that it takes at a time. Without `serial` that is one batch of all.
    batches: Mapping[int, Sequence[Sequence[str]]] = field(default_factory=dict)
    max_fail_percentages: Mapping[int, float] = field(default_factory=dict)  # by the play's number
    waits_for_others: bool = False  # the hosts keep in step where the plays ask for that
    reads_hostvars: bool = False  # so the other hosts' facts must have been read first
    variables_set: frozenset[str] = frozenset()  # by any task of any host
    makes_local_files: bool = False  # a task may put a file on the controller, for a later one to use

    @cached_property
    def hosts(self) -> list[str]:
        """The hosts of all the plays."""
        return list(dict.fromkeys(host for batches in self.batches.values() for batch in batches for host in batch))

    def batch_of(self, play: Play, host: str) -> tuple[int, Sequence[str]]:
        """Return the number of the batch that a host is in, and the hosts of that batch."""
        for number, batch in enumerate(self.batches.get(play.number, ())):
            if host in batch:
                return number, batch
        return 0, [host]


@dataclass(frozen=True)
class Playbook:
    plays: tuple[Play, ...]
    survey: Survey
    selection: Selection = field(default_factory=Selection)
    fleetwide: Fleetwide = field(default_factory=Fleetwide)
    # The folders of the roles whose tasks run. Of the others, only the checks do. None stands for all.
    running_roles: frozenset[Path] | None = None

    @classmethod
    def of_plays(cls, library: Library, plays: Sequence[Play]) -> "Playbook":
        return cls(tuple(plays), Survey(library, plays))

    @classmethod
    def of_roles(cls, library: Library, roles: Iterable[Role], name: str = "") -> "Playbook":
        return cls.of_plays(library, [Play(tuple(RoleUse(role) for role in roles), name)])

    @property
    def library(self) -> Library:
        return self.survey.library

    @property
    def roles(self) -> list[Role]:
        """Every role that the plays could reach, in running order."""
        return list(self.survey.roles)

    @property
    def may_wait(self) -> bool:
        """Whether the host may have to wait for another in mid-run."""
        return self.fleetwide.waits_for_others or self.fleetwide.reads_hostvars or self.survey.may_use("delegate_to")

    def with_roles_around(self, first: Sequence[Role], last: Sequence[Role]) -> "Playbook":
        """Return the playbook with further roles before and after all else."""
        before = tuple(RoleUse(role) for role in first)
        after = tuple(RoleUse(role) for role in last)
        plays = list(self.plays)
        if before and plays and plays[0].own is None:
            plays[0] = replace(plays[0], roles=(*before, *plays[0].roles))
        elif before:
            plays.insert(0, Play(before, "first"))
        if after and plays and plays[-1].own is None:
            plays[-1] = replace(plays[-1], roles=(*plays[-1].roles, *after))
        elif after:
            plays.append(Play(after, "last"))
        return replace(self, plays=tuple(plays), survey=Survey(self.library, plays))

    def only_checks(self, except_of: Iterable[Role] = ()) -> "Playbook":
        """Return the playbook for a run that takes its checks, and the tasks of only these roles."""
        fleetwide = replace(self.fleetwide, waits_for_others=False)
        return replace(self, fleetwide=fleetwide, running_roles=frozenset(role.folder for role in except_of))

    def runs_tasks_of(self, role: Role) -> bool:
        return self.running_roles is None or role.folder in self.running_roles

    def selects(self, tags: frozenset[str], role: Role) -> bool:
        if role.is_playbook or (self.library.inventory.playbook and not role.is_bundled):
            return self.selection.includes(tags)
        return self.selection.includes(tags, [role.name])

    @cached_property
    def has_all_checks(self) -> bool:
        """Whether no tag has left out a check that a plain run would make."""
        for task, role, tags in self.survey.tasks:
            if task.action == "check" and not self.selects(tags, role) and "never" not in tags:
                return False
        return True

    def runs_any(self, *actions: str) -> bool:
        """Return whether the run has a task of one of these kinds."""
        return any(task.action in actions and self.selects(tags, role) for task, role, tags in self.survey.tasks)


def check_tags(surveys: Iterable[Survey], selection: Selection) -> None:
    """Refuse a tag on the command line that no task has."""
    if not selection.tags and not selection.skip_tags:
        return
    known = set(_SPECIAL_TAGS)
    for survey in set(surveys):
        for reachable in survey.tasks:
            known.update(reachable.tags)
    for flag, tags in (("--tags", selection.tags), ("--skip-tags", selection.skip_tags)):
        unknown = sorted(tags - known)
        if unknown:
            raise bad_input(f"no task has the tag `{unknown[0]}`", Place(flag), suggest(unknown[0], known))
