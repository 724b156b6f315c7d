"""The handlers of one play, and the names that each answers to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from provision.inventory.fields import Field
from provision.inventory.templating.scope import NotKnownYet, Scope
from provision.model.errors import InputError
from provision.tasks.placed import PlayTask, Surroundings
from provision.tasks.tree import Block, Node


@dataclass(frozen=True)
class Handler:
    task: PlayTask
    names: frozenset[str]  # its own name, unless another handler has taken that, and those that it listens to


def _own_name(task: PlayTask, scope_of: Callable[[PlayTask], Scope]) -> str:
    name = task.written.keywords.get("name")
    if "{" not in task.name:
        return task.name
    try:
        return str(scope_of(task).resolve(name))
    except (InputError, NotKnownYet):  # as in Ansible, it can then be reached only through `listen`
        return task.name


def _listens_to(task: PlayTask) -> list[str]:
    keywords = task.written.keywords
    if "listen" not in keywords:
        return []
    return [item.text() for item in Field("listen", keywords["listen"], keywords.places["listen"]).items()]


class Handlers:
    def __init__(self, is_as_in_ansible: bool) -> None:
        """In a playbook, one handler answers to a name. Among an inventory's roles, all of that name do."""
        self._is_as_in_ansible = is_as_in_ansible
        # By the identity of the written task, since a role that is used twice has its handlers once.
        self._tasks: dict[int, PlayTask] = {}

    def add(self, nodes: Sequence[Node], around: Surroundings) -> None:
        for number, node in enumerate(nodes, 1):
            place = replace(around.at(number), is_handler=True)
            if isinstance(node, Block):
                self.add(
                    node.children,
                    place.with_keywords(node.keywords, node.tags).with_variables(node.keywords.get("vars")),
                )
            else:
                self._tasks.pop(id(node), None)
                self._tasks[id(node)] = PlayTask(node, place)

    def in_order(self, scope_of: Callable[[PlayTask], Scope]) -> list[Handler]:
        named = [(_own_name(task, scope_of), task) for task in self._tasks.values()]
        if self._is_as_in_ansible:
            return _with_one_for_each_name(named)
        first_places = {name: index for index, (name, _) in reversed(list(enumerate(named)))}
        named.sort(key=lambda pair: first_places[pair[0]])
        return [
            Handler(task, frozenset([name, f"{task.role.name} : {name}", *_listens_to(task)])) for name, task in named
        ]


def _with_one_for_each_name(named: list[tuple[str, PlayTask]]) -> list[Handler]:
    """A name belongs to the last role or play that has it, and there to the first handler. Ours always keep theirs."""
    owners: dict[str, PlayTask] = {}
    for name, task in named:
        for answered in (name, f"{task.role.name} : {name}", *(f"{name}\0{topic}" for topic in _listens_to(task))):
            if answered not in owners or owners[answered].role is not task.role:
                owners[answered] = task

    handlers = []
    for name, task in named:
        keeps_all = task.role.is_bundled
        names = [own for own in (name, f"{task.role.name} : {name}") if keeps_all or owners[own] is task]
        for topic in _listens_to(task):
            if "name" not in task.written.keywords or owners[f"{name}\0{topic}"] is task:
                names.append(topic)
        handlers.append(Handler(task, frozenset(own + task.around.play.handler_suffix for own in names)))
    return handlers
