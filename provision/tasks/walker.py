"""The one walk through a host's plays, which `validate`, `plan` and `apply` all make.

The walker goes through plays, roles, blocks and includes, renders each task when it reaches it, and hands its items to
a runner. The runner says what became of each, and `register` makes that a variable for the tasks that follow. Where the
runner cannot say, the result is unknown, and so is everything that depends on it.
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from provision.inventory.fields import Field
from provision.inventory.templating.scope import NotKnownYet, Unknown
from provision.model.errors import HostError, InputError, Unreachable
from provision.model.values import parse_bool
from provision.resources.control.base import Control
from provision.tasks.context import RenderContext
from provision.tasks.control import ControlTasks
from provision.tasks.flush import HandlerRunner
from provision.tasks.in_step import InStep
from provision.tasks.one_task import Findings, TaskWalker
from provision.tasks.placed import END, PlayTask, Surroundings
from provision.tasks.playbook import Playbook
from provision.tasks.runner import Runner
from provision.tasks.set_fact import set_facts
from provision.tasks.steps import Item
from provision.tasks.survey import role_tags
from provision.tasks.tree import INCLUDES_OF_ROLES, INCLUDES_OF_TASKS, Block, Node, Play, Role, RoleUse
from provision.tasks.variable_files import from_vars_files, names_in_any_file
from provision.tasks.variables import TaskVariables, Variables

AFTER_ENVS = "after_envs"  # a tag
_ROLES_THAT_BUILD_ENVS = ("conda", "frameworks")
# Even a run that takes only the checks needs these, to find the checks and their variables.
_ALWAYS_WALKED = ("check", "set_fact", "include_vars", *INCLUDES_OF_TASKS, *INCLUDES_OF_ROLES)


@dataclass(frozen=True)
class DueCheck:
    """Checks run last, but see the variables as they were where they are written."""

    task: PlayTask
    variables: TaskVariables


class _EndOfRole(Exception):
    """`meta: end_role` has been reached."""


class _EndOfPlay(Exception):
    """`meta: end_host` or `end_play` has been reached."""


class Walker:
    def __init__(
        self,
        playbook: Playbook,
        context: RenderContext,
        runner: Runner,
        rendered: Mapping[str, list[Item]] | None = None,
        findings: Findings | None = None,
    ) -> None:
        """`rendered` has the items of the tasks that are known in full, by id, which saves rendering them again.

        Given `findings`, the walk adds each task's errors to them and goes on. Otherwise it raises the first.
        """
        self.playbook = playbook
        self.context = context
        self.runner = runner
        self.variables = Variables(playbook, context, runner.is_applying)
        self.tasks = TaskWalker(self.variables, runner, rendered or {}, findings)
        self.due_checks: list[DueCheck] = []
        self.handlers = HandlerRunner(self.tasks, self._walk_task, self._run_task)
        self._control = ControlTasks(self, self.tasks)
        self._in_step = InStep(self.tasks, self._run_task)

        # This is true from the end of the driver role until the next task of the lab's own.
        self._has_passed_driver = False

        # These are of the current play.
        self._roles_run: dict[Hashable, str] = {}  # with what it depends on, if that is not known yet
        self._may_have_ended = {"role": "", "play": ""}  # what that depends on
        self._after_envs: list[PlayTask] | None = None  # while the envs are still to be built

    def walk(self) -> None:
        plays = self.playbook.plays
        for index, play in enumerate(plays):
            # A rollback runs no task, and restores its files before the handlers of any play.
            ends_the_tasks = play is (plays[0] if self.playbook.running_roles == frozenset() else plays[-1])
            self._walk_play(play, ends_the_tasks)
            if play.own and any(later.own for later in plays[index + 1 :]):
                self.runner.reboot_here(for_any_reason=True)
        if not plays:
            self.runner.before_last_handlers()

    def checks(self, due_checks: Sequence[DueCheck]) -> list[Item]:
        """Return the items of the checks that a walk has passed."""
        items = []
        for check in due_checks:
            self.variables.current = check.variables
            items += [item for item in self.tasks.render(check.task) if not item.is_skipped]
        return items

    # Plays

    def _start_of(self, play: Play) -> Surroundings:
        batch_number, _ = self.playbook.fleetwide.batch_of(play, self.context.host)
        own = play.own or Role("", self.context.inventory.folder, is_playbook=True)
        number = play.number if play.own or play is self.playbook.plays[0] else END
        layers = (*play.imports, play.keywords)
        around = Surroundings(play, own, play.id, (number, batch_number), keyword_layers=layers, tags=play.tags)
        return replace(around, only_checks=not self.playbook.runs_tasks_of(own), play_variables=play.variables)

    def _with_vars_files(self, around: Surroundings) -> Surroundings:
        keywords = around.play.keywords
        folder = around.role.folder
        for entry in Field("vars_files", keywords.get("vars_files"), keywords.places["vars_files"]).items():
            scope = self.variables.scope_at(around, None, [str(folder)])
            added: Mapping[str, object] = {}
            try:
                added = from_vars_files(entry.value, entry.place, folder, scope)
            except NotKnownYet as unknown:
                added = dict.fromkeys(names_in_any_file([folder]), Unknown(unknown.reason))
                self.tasks.unseen = self.tasks.unseen or unknown.reason
            except InputError as error:
                if self.tasks.findings is None:
                    raise
                self.tasks.findings.problems += error.problems
                self.tasks.unseen = self.tasks.unseen or "a file that has an error"
            around = replace(around, play_variables={**around.play_variables, **added})
        return around

    def _gather_facts_again(self, around: Surroundings) -> None:
        if parse_bool(around.play.keywords.get("gather_facts")) is False:
            return
        facts = self.runner.facts_for_later_play()
        if facts:
            self.variables.add(TaskVariables(facts=facts))
        if facts and self.runner.peers:
            self.runner.peers.publish(around.position, self.variables.current)

    def _walk_play(self, play: Play, ends_the_tasks: bool) -> None:
        around = self._start_of(play)
        if self.runner.peers and play.own:
            self.runner.peers.start_play(play, around.position)
        self.variables.current = replace(self.variables.current, public_roles=())
        if play.own and play is not self.playbook.plays[0] and not around.only_checks:
            self._gather_facts_again(around)
        if "vars_files" in play.keywords:
            around = self._with_vars_files(around)
        self._roles_run = {}

        role_places = self._places_of_roles(around)
        self.handlers.start_play(play)
        for use, place in role_places:
            self._add_handlers_of(use, place)
        self.handlers.of_play.add(play.handlers, around.at(0, "handlers"))

        last_flush = replace(around.at(END), is_end_of_play=True)
        try:
            with suppress(_EndOfPlay):
                self._walk_sections(around, role_places)
        except Unreachable:
            raise
        except HostError:
            if parse_bool(play.keywords.get("force_handlers", self.context.inventory.config.force_handlers)):
                self.flush_handlers(last_flush)
            raise
        self._may_have_ended["play"] = ""

        self._leave_unknown_what_tags_leave_out()
        if ends_the_tasks:
            self.runner.before_last_handlers()
        self.flush_handlers(last_flush)
        self.handlers.report_unknown_names()

    def _walk_sections(self, around: Surroundings, role_places: list[tuple[RoleUse, Surroundings]]) -> None:
        play = around.play
        if play.pre_tasks:
            self.walk_nodes(play.pre_tasks, around.at(1, "pre_tasks"))
            self.flush_handlers(around.at(2, "after_pre_tasks"))

        # Without a lock, nobody knows what conda and pip will download until they run. So removals wait for them.
        env_builders = [use for use, _ in role_places if use.role.name in _ROLES_THAT_BUILD_ENVS]
        self._after_envs = [] if env_builders else None
        for use, place in role_places:
            self._walk_role(use, place)
            if env_builders and use is env_builders[-1]:
                waiting, self._after_envs = self._after_envs or [], None
                for task in waiting:
                    self._walk_task(replace(task, around=replace(task.around, position=(*place.position, END))))

        self.walk_nodes(play.tasks, around.at(4, "tasks"))
        if play.post_tasks:
            self.flush_handlers(around.at(5, "after_tasks"))
            self.walk_nodes(play.post_tasks, around.at(6, "post_tasks"))

    def _leave_unknown_what_tags_leave_out(self) -> None:
        """Tags never leave a handler out, and it may use what a task that was left out would have set."""
        known = {*self.variables.current.values, *self.context.inventory.variables(self.context.host)}
        for task, role, tags in self.playbook.survey.tasks:
            if task.variables_set and not self.playbook.selects(tags, role):
                missing = [name for name in task.variables_set if name not in {*known, *role.defaults, *role.vars}]
                self.variables.set_unknown(missing, f"`{task.name}`, which the tags leave out")

    def flush_handlers(self, around: Surroundings) -> None:
        self.handlers.flush(around)

    def end(self, what: str, depends_on: str) -> None:
        """End the role or the play for this host. If that depends on something unknown, so does all that follows."""
        if depends_on:
            self._may_have_ended[what] = self._may_have_ended[what] or depends_on
        else:
            raise _EndOfRole if what == "role" else _EndOfPlay

    # Roles

    def _places_of_roles(self, around: Surroundings) -> list[tuple[RoleUse, Surroundings]]:
        """Return the play's roles, each with its place. A role may be listed twice."""
        times_seen = Counter[str]()
        places = []
        for number, use in enumerate(around.play.roles):
            name = use.role.name
            role_id = f"{around.id}:{name}" if around.id else name
            if times_seen[name]:
                role_id += f"+{times_seen[name]}"
            times_seen[name] += 1
            places.append((use, replace(around, id=role_id, position=(*around.position, 3, number))))
        return places

    def _inside(self, use: RoleUse, around: Surroundings) -> Surroundings:
        role = use.role
        # What a running role needs or includes runs too.
        is_inside_running_role = bool(around.role_chain) and not around.only_checks
        only_checks = not is_inside_running_role and not self.playbook.runs_tasks_of(role)
        around = around.with_keywords(use.keywords, use.tags | role_tags(role, around.play))
        return replace(around, role=role, role_chain=(*around.role_chain, use), only_checks=only_checks)

    def _dependencies(self, inside: Surroundings) -> list[tuple[RoleUse, Surroundings]]:
        needs = inside.at(0, "needs")
        return [
            (use, needs.at(number, f"{number}:{use.role.name}")) for number, use in enumerate(inside.role.dependencies)
        ]

    def _add_handlers_of(self, use: RoleUse, around: Surroundings) -> None:
        inside = self._inside(use, around)
        for dependency, place in self._dependencies(inside):
            self._add_handlers_of(dependency, place)
        self.handlers.of_play.add(use.role.handlers, inside.at(0, "handlers"))

    def walk_included_role(self, use: RoleUse, around: Surroundings) -> None:
        self._add_handlers_of(use, around)
        self._walk_role(use, around)

    def _walk_role(self, use: RoleUse, around: Surroundings) -> None:
        inside = self._inside(use, around)
        for dependency, place in self._dependencies(inside):
            self._walk_role(dependency, place)

        # As in Ansible, a role runs once in a play, unless it is given something else or none of its tasks has run.
        given = repr([use.parameters, use.keywords.get("vars") or None, use.keywords.get("when"), sorted(use.tags)])
        key = (use.role.folder, given, around.include_depth > 0 and use.may_repeat)
        if key in self._roles_run and not use.may_repeat and not use.role.allows_duplicates:
            if not self._roles_run[key]:
                return
            inside = inside.perhaps(self._roles_run[key])

        tasks = self.tasks
        certain_before, possible_before = tasks.certain_runs, len(tasks.possible_runs)
        outer_end = self._may_have_ended["role"]
        with suppress(_EndOfRole):
            self.walk_nodes(use.role.tasks, inside.at(1, "tasks"))
        self._may_have_ended["role"] = outer_end
        if use.role.is_bundled and use.role.name == "driver" and around.play.own:
            self._has_passed_driver = True
        if tasks.certain_runs > certain_before:
            self._roles_run[key] = ""
        elif len(tasks.possible_runs) > possible_before:
            self._roles_run.setdefault(key, tasks.possible_runs[possible_before])

    # Blocks

    def walk_nodes(self, nodes: tuple[Node, ...], around: Surroundings) -> None:
        for number, node in enumerate(nodes, 1):
            place = around.at(number).perhaps(self._may_have_ended["play"] or self._may_have_ended["role"])
            if isinstance(node, Block):
                inside = place.with_keywords(node.keywords, node.tags).with_variables(node.keywords.get("vars"))
                self._walk_block(node, inside)
            elif self._after_envs is not None and AFTER_ENVS in node.tags | place.tags:
                self._after_envs.append(PlayTask(node, place))
            else:
                self._walk_task(PlayTask(node, place))

    def _walk_block(self, block: Block, around: Surroundings) -> None:
        always = around.at(END, "always")
        try:
            if block.rescue:
                self._walk_with_rescue(block, around)
            else:
                self.walk_nodes(block.children, around)
        except Unreachable:
            raise
        except (HostError, InputError):
            self.walk_nodes(block.always, always)
            raise
        self.walk_nodes(block.always, always)

    def _walk_with_rescue(self, block: Block, around: Surroundings) -> None:
        tasks = self.tasks
        before = self.variables.current
        failures_before = len(tasks.possible_failures)
        has_failed = False
        try:
            self.walk_nodes(block.children, replace(around, has_rescue=True))
        except Unreachable:
            raise
        except HostError:
            has_failed = True

        # The rescue takes the failures inside, so they are none of an outer block's.
        reasons = tasks.possible_failures[failures_before:]
        del tasks.possible_failures[failures_before:]
        failure = tasks.last_failure
        if reasons:  # nobody knows yet how far the block will get
            self.variables.add(self.variables.current.since(before).all_unknown(reasons[0]))
            self.variables.set_unknown(("ansible_failed_task", "ansible_failed_result"), reasons[0])
        elif has_failed and failure:
            failed_task = {"name": failure.task.written.keywords.get("name", ""), "action": failure.task.written.action}
            about_it = {"ansible_failed_task": failed_task, "ansible_failed_result": failure.result}
            self.variables.set(about_it, are_secret=tasks.is_secret(failure.task))

        rescue = around.at(END - 1, "rescue")
        if has_failed:
            self.walk_nodes(block.rescue, rescue)
        elif reasons:
            self.walk_nodes(block.rescue, rescue.perhaps(reasons[0]))

    # Tasks

    def _is_selected(self, task: PlayTask) -> bool:
        written = task.written
        if task.is_handler or written.action.startswith("import"):  # the tags of an import are for the tasks inside
            return True
        tags = task.tags
        name = written.literal("name") if written.action == "include_role" else None
        if name and (task.around.play.own is None or name.startswith("provision.")):
            tags |= {name.removeprefix("provision.")}
        return self.playbook.selects(tags, task.role)

    def _walk_task(self, task: PlayTask) -> None:
        if not self._is_selected(task):
            return
        if task.around.only_checks and not task.is_handler and task.written.action not in _ALWAYS_WALKED:
            self.tasks.leave_unknown(task)
            return
        if task.written.action == "check":
            self.due_checks.append(DueCheck(task, self.variables.current))
            return
        if self._has_passed_driver and not task.role.is_bundled and not task.is_handler:
            self._has_passed_driver = False
            self.runner.reboot_here(for_any_reason=True)  # the lab's own tasks may well use the GPU
        self._in_step.run(task)

    def _run_task(self, task: PlayTask) -> None:
        action = task.written.action
        if action == "set_fact":
            set_facts(self.tasks, task)
        elif issubclass(task.written.resource, Control):
            self._control.run(task)
        else:
            self.tasks.run(task)

        if action == "reboot" and task.around.play.own and not task.around.is_end_of_play:
            self.runner.reboot_here(for_any_reason=False)
