"""Finds a module among ansible-core's, the collections' and the lab's own, or says why it cannot be used."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from provision.model.errors import Citation, MissingModule, Place, Problem, suggest
from provision.model.values import parse_bool
from provision.resources.foreign import ansible_core
from provision.resources.registry import task_names

_INSTEAD_OF_ACTION = {
    "ansible.builtin.assemble": "leave out `remote_src: false`, after a `copy` of the parts to the host",
    "ansible.builtin.uri": "`copy` the file to the host first, and add `remote_src: true`",
    "ansible.posix.patch": "`copy` the patch to the host first, and add `remote_src: true`",
    "ansible.posix.synchronize": "use `copy`, which also takes a folder, or run rsync in a `command`",
}


@dataclass(frozen=True)
class FoundModule:
    name: str  # with its collection, once redirects are followed
    path: str
    can_be_checked: bool  # running it in check mode is safe, though it may answer that it has none
    is_check_complete: bool  # if check mode finds nothing to do, there is nothing


def _missing(message: str, place: Place, hint: str) -> MissingModule:
    return MissingModule(Problem(message, (Citation(place),), hint=hint))


def _action_adds_nothing(name: str, arguments: Mapping[str, Any]) -> bool:
    """Return whether the part of this module that runs on the controller would only pass these arguments on."""
    is_remote = parse_bool(arguments.get("remote_src", name == "ansible.builtin.assemble"))
    if name == "ansible.builtin.uri":
        return bool(is_remote) or not (arguments.get("src") or arguments.get("body_format") == "form-multipart")
    if name in ("ansible.builtin.assemble", "ansible.builtin.unarchive", "ansible.posix.patch"):
        return bool(is_remote)
    if name.startswith("kubernetes.core."):
        return "template" not in arguments and (bool(is_remote) or "src" not in arguments)
    return name in ("ansible.builtin.dnf", "ansible.builtin.yum")


def _not_found(module: str, place: Place, answer: Mapping[str, Any]) -> MissingModule:
    collection = answer["collection"]
    if answer["neighbours"] is None:
        message = f"the module `{module}` needs the collection `{collection}`, which is not installed"
        return _missing(message, place, f"run `ansible-galaxy collection install {collection}`")
    names = list(answer["neighbours"])
    if not collection or collection.startswith("ansible.builtin"):
        names += task_names()
    otherwise = "install the collection that has it, or put the module in `library/` beside the playbook"
    return _missing(f"there is no module `{module}`", place, suggest(module.rpartition(".")[2], names, otherwise))


def find_module(search: Mapping[str, Any], arguments: Mapping[str, Any], place: Place, cause: str) -> FoundModule:
    """Return the module that `search` names, or raise MissingModule."""
    module = search["module"]
    try:
        answer = ansible_core.ask({**search, "path": None})
    except ansible_core.Unavailable as reason:
        message = f"provision has no module `{module}` of its own, so that needs ansible-core, {reason}"
        hint = ansible_core.INSTALL_HINT
        if cause:
            message = f"this `{cause}` of `{module}` needs ansible-core, {reason}"
            raise _missing(message, place, f"leave it out, or {hint}") from None
        guess = suggest(module.removeprefix("ansible.builtin."), task_names(), hint)
        raise _missing(message, place, hint if guess == hint else f"{guess} If not, {hint}") from None
    if "error" in answer:
        raise _missing(f"ansible-core cannot load the module `{module}`: {answer['error']}", place, "use another")

    name = answer.get("name", module)
    if answer["has_action"] and not _action_adds_nothing(name, arguments):
        message = f"`{module}` needs its action plugin on the controller, and provision runs no such plugins"
        raise _missing(message, place, _INSTEAD_OF_ACTION.get(name, "do this with other tasks, such as `command`"))
    if answer["path"] is None:
        raise _not_found(module, place, answer)
    is_check_complete = answer["check_mode_support"] not in ("partial", "none")
    return FoundModule(name, answer["path"], answer["knows_check_mode"], is_check_complete)
