"""Checks everything that can be checked without a host, for all hosts, and reports every problem at once."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from provision.engine.alike_hosts import AlikeHosts
from provision.engine.own_tables import tables_beside
from provision.engine.plays_of_hosts import (
    PlaysOfHosts,
    makes_local_files,
    our_roles_in,
    reads_hostvars,
    with_login_of_plays,
)
from provision.engine.role_order import closing_roles, in_running_order, optional_roles_in
from provision.engine.targets import Target, within_roles
from provision.inventory.ansible.login import read_login
from provision.inventory.ansible.tree import Inventory
from provision.inventory.settings.read import read_settings
from provision.inventory.templating.scope import NO_FACTS
from provision.model.errors import Citation, InputError, MissingModule, Problem, bad_input, merge_problems
from provision.model.settings import AUTO, DEFAULT_ROLES, UNMANAGED, Login, Settings
from provision.model.values import NOWHERE, PlacedDict
from provision.stack.sources import mirror_for
from provision.stack.tables import Tables
from provision.tasks.context import RenderContext
from provision.tasks.load import Library
from provision.tasks.outline import Outline, outline
from provision.tasks.playbook import Fleetwide, Playbook, Selection, check_tags
from provision.tasks.tree import Role
from provision.tasks.unused_settings import (
    check_copies_are_recent,
    check_env_keys_are_in_envs,
    check_settings_are_used,
    replaced_roles,
    unread_role_variables,
)

_REMEMBERED_SETTINGS = 10


@dataclass(frozen=True)
class Request:
    """What the command line asks of every host."""

    selection: Selection | None = None
    checks_only: bool = False
    password: str | None = None
    become_password: str | None = None
    local: bool = False
    shows_private: bool = False  # plans show the contents of private files
    is_validating: bool = False  # so a mistake counts even in a task that a host might skip


def _check_stack(settings: Settings, tables: Tables) -> None:
    versions = {settings.driver.version, settings.toolkits[0].version, settings.cudnn.version}
    if settings.envs or settings.driver.modules != AUTO or not versions <= {AUTO, UNMANAGED}:
        from provision.stack.resolve import check_without_host  # slow to import

        check_without_host(settings, tables)


def _check_drain_or_resume(playbook: Playbook, context: RenderContext) -> None:
    for task, _, _ in playbook.survey.tasks:
        if task.action in ("check", "reboot"):
            message = f"a drain or resume role cannot have a `{task.action}` task"
            raise bad_input(message, task.place, "put it in `roles`")
    outline(playbook, context)


class _TargetReader:
    """Reads one host after another. It goes on after an error, so that `problems` has them all."""

    def __init__(self, inventory: Inventory, hosts: list[str], request: Request) -> None:
        self.inventory = inventory
        self.request = request
        self.tables = tables_beside(inventory.folder)
        self.library = Library(inventory)
        self.problems: list[Problem] = []
        self._warnings: list[Problem] = []  # of the current host
        # Most hosts have the same roles and settings as the rest of their group, so each is worked out only once.
        self._playbooks: dict[tuple[str, tuple[Role, ...]], Playbook] = {}
        self._sound_settings: list[Settings] = []
        self._alike_hosts = AlikeHosts(inventory)

        self.hosts = hosts
        self._plays = PlaysOfHosts(inventory, self.library, hosts) if inventory.playbook else None
        if self._plays:
            self.hosts = self._plays.hosts
            self._fleetwide = self._plays.fleetwide()

    @contextmanager
    def _noting_problems(self, host: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problems += [problem.on(host) for problem in error.problems]

    def read(self, host: str) -> Target | None:
        request = self.request
        login = None
        with self._noting_problems(host):
            login = read_login(self.inventory, host, request.password, request.become_password, request.local)
            if self._plays:
                login = with_login_of_plays(login, self.inventory, self._plays.playbook_of(host))
        if login is None:
            self._check(host, None)  # for its other problems
            return None

        plays = self._plays.playbook_of(host).plays if self._plays else ()
        target = self._alike_hosts.target_for(login, plays)
        if target:
            return target
        problems_before = len(self.problems)
        self.inventory.names_read.clear()
        target = self._check(host, login)
        if target and len(self.problems) == problems_before:
            self._alike_hosts.add(target, plays, frozenset(self.inventory.names_read))
        return target

    def _check(self, host: str, login: Login | None) -> Target | None:
        """Read a host's settings, and render its roles as far as that can be done without facts."""
        request = self.request
        self._warnings = []
        is_local = login is not None and login.local
        context = RenderContext(self.inventory, host, is_local=is_local, assumes_ubuntu=request.is_validating)

        found = None
        with self._noting_problems(host):
            found = self._from_playbook(self._plays, context) if self._plays else self._from_inventory(context)
        if found is None:
            return None
        settings, playbook = found
        self._check_settings(host, settings)

        drain = self._playbook_of(self._load(host, settings.drain_roles), "drain")
        resume = self._playbook_of(self._load(host, settings.resume_roles), "resume")
        for other_playbook in (drain, resume):
            with self._noting_problems(host):
                _check_drain_or_resume(other_playbook, context)

        if login is None:
            return None
        target = Target(host, self.inventory, settings, login, self.tables, playbook, drain, resume)
        return replace(target, shows_private=request.shows_private, warnings=tuple(self._warnings))

    def _playbook_of(self, roles: Sequence[Role], name: str = "") -> Playbook:
        key = (name, tuple(roles))
        if key not in self._playbooks:
            playbook = Playbook.of_roles(self.library, roles, name)
            if playbook.survey.may_use("delegate_to", "connection"):
                self.inventory.add_implicit_localhost()  # the hosts' threads must not be the ones to add it
            fleetwide = Fleetwide(makes_local_files=makes_local_files(playbook.survey))
            self._playbooks[key] = replace(playbook, fleetwide=fleetwide)
        return self._playbooks[key]

    def _as_requested(self, playbook: Playbook) -> Playbook:
        playbook = replace(playbook, selection=self.request.selection or Selection())
        return playbook.only_checks() if self.request.checks_only else playbook

    def _check_tasks(self, playbook: Playbook, context: RenderContext) -> Outline:
        """Raise the errors that are certain. `validate` also reports those in tasks that may not run."""
        checked = outline(playbook, context)
        for item in checked.doubtful_items if self.request.is_validating else ():
            assert item.error
            if item.depends_on == NO_FACTS.reason and not isinstance(item.error, MissingModule):
                self.problems += [problem.on(context.host) for problem in item.error.problems]
            else:
                cause = f"this matters only if `{item.title}` runs, which depends on {item.depends_on}"
                self._warnings += [replace(problem, causes=(cause,)) for problem in item.error.problems]
        return checked

    def _from_inventory(self, context: RenderContext) -> tuple[Settings, Playbook]:
        host = context.host
        settings = read_settings(self.inventory, host)
        roles = self._main_roles(host, settings)
        optional = optional_roles_in(roles)
        self._warnings += unread_role_variables(self.inventory, host, roles, optional)
        self._warnings += replaced_roles(settings, roles)
        playbook = self._as_requested(self._playbook_of(in_running_order(self.library, roles, optional, settings)))

        # A role may also be named as `provision.cuda`, or come as another's dependency.
        named = [cite.text for cite in settings.roles]
        unnamed = [role.name for role in playbook.roles if role.name in DEFAULT_ROLES and role.is_bundled]
        is_let_go = settings.lets_go | {"verify"}
        added = tuple(Citation(NOWHERE, name) for name in unnamed if name not in named and name not in is_let_go)
        settings = within_roles(replace(settings, roles=(*settings.roles, *added)))
        settings = self._with_optional_variables(host, settings, optional)
        with self._noting_problems(host):
            self._check_tasks(playbook, context)
        return settings, playbook

    def _from_playbook(self, plays: PlaysOfHosts, context: RenderContext) -> tuple[Settings, Playbook]:
        host = context.host
        playbook = replace(plays.playbook_of(host), fleetwide=self._fleetwide)
        ours: list[Role] = []
        play_variables = PlacedDict()
        if any(role.is_bundled for role in playbook.roles):
            # Tags choose what runs now, and not what the host's stack is.
            ours, play_variables = our_roles_in(outline(playbook, context))
        names = tuple(Citation(NOWHERE, role.name) for role in ours)
        settings = within_roles(read_settings(self.inventory, host, names, play_variables))
        settings = self._with_optional_variables(host, settings, optional_roles_in(ours), play_variables)

        if ours:
            check_settings_are_used(self.inventory, host, settings, playbook.roles, play_variables)
            closing = closing_roles(self.library, settings)
            has_stack = any(role.name in DEFAULT_ROLES for role in ours)
            if has_stack and all(role.name != "verify" for role in ours):
                closing.append(self.library.bundled("verify"))
            playbook = playbook.with_roles_around((), closing)
        playbook = self._as_requested(playbook)
        self._check_tasks(playbook, context)
        return settings, playbook

    def _with_optional_variables(
        self, host: str, settings: Settings, roles: Iterable[str], play_variables: PlacedDict | None = None
    ) -> Settings:
        for role in roles:
            from provision.inventory.settings.optional_roles import read_optional_role  # slow to import

            with self._noting_problems(host):
                variables = read_optional_role(self.inventory, host, role, play_variables)
                settings = replace(settings, optional=settings.optional | {role: variables})
        return settings

    def _load(self, host: str, names: Sequence[Citation]) -> list[Role]:
        """Return the named roles, or none at all if one of them cannot be loaded."""
        roles = []
        for name in names:
            with self._noting_problems(host):
                roles.append(self.library.role(name))
        return roles if len(roles) == len(names) else []

    def _main_roles(self, host: str, settings: Settings) -> list[Role]:
        names = list(settings.roles)
        if self.request.checks_only and not any(name.text == "verify" for name in names):
            names.append(Citation(NOWHERE, "verify"))
        roles = self._load(host, names)
        if len(roles) < len(names):
            return []

        listed = roles[: len(settings.roles)]
        with self._noting_problems(host):
            check_settings_are_used(self.inventory, host, settings, listed)
        with self._noting_problems(host):
            check_env_keys_are_in_envs(self.inventory, host, listed)
        with self._noting_problems(host):
            check_copies_are_recent(settings, listed)
        return roles

    def _check_settings(self, host: str, settings: Settings) -> None:
        if settings in self._sound_settings:
            return
        problems_before = len(self.problems)
        with self._noting_problems(host):
            mirror_for(settings.mirror)
        with self._noting_problems(host):
            _check_stack(settings, self.tables)
        if len(self.problems) == problems_before:
            self._sound_settings = [settings, *self._sound_settings][:_REMEMBERED_SETTINGS]


def _with_each_other(inventory: Inventory, targets: list[Target]) -> list[Target]:
    """Among an inventory's roles, the hosts that have the same roles count as the hosts of one play."""
    hosts_by_survey: dict[object, list[str]] = {}
    for target in targets:
        hosts_by_survey.setdefault(target.playbook.survey, []).append(target.name)

    joined = []
    fleetwides: dict[object, Fleetwide] = {}
    for target in targets:
        playbook = target.playbook
        survey = playbook.survey
        if survey not in fleetwides:
            hosts = hosts_by_survey[survey]
            meets = survey.may_use("run_once", "delegate_to", "any_errors_fatal")
            fleetwides[survey] = replace(
                playbook.fleetwide,
                batches={0: [hosts]},
                waits_for_others=meets and len(hosts) > 1 and playbook.running_roles is None,
                reads_hostvars=reads_hostvars(inventory, hosts, [survey]),
                variables_set=survey.variables_set if meets else frozenset(),
            )
        joined.append(replace(target, playbook=replace(playbook, fleetwide=fleetwides[survey])))
    return joined


def prepare(inventory: Inventory, hosts: list[str], request: Request) -> list[Target]:
    """Return a target for each host, or raise an InputError with the problems of all.

    With a playbook, those are the hosts that any of its plays is for.
    """
    reader = _TargetReader(inventory, hosts, request)
    targets = []
    for host in reader.hosts:
        target = reader.read(host)
        if target:
            targets.append(target)
    if reader.problems:
        raise InputError(*merge_problems(reader.problems))
    if request.selection:
        check_tags([target.playbook.survey for target in targets], request.selection)
    return targets if inventory.playbook else _with_each_other(inventory, targets)
