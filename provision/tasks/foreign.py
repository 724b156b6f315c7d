"""Makes the resource for a module that is not ours, with the places where ansible-core is to look for it."""

from collections.abc import Mapping
from typing import Any

from provision.inventory.ansible.tree import Inventory
from provision.inventory.templating.scope import is_omitted
from provision.resources.arguments import Origin
from provision.resources.foreign.module import ForeignModule
from provision.tasks.placed import PlayTask


def _without_omitted(value: Any) -> Any:
    if isinstance(value, Mapping):  # also a result, which raises here if it is not known yet
        return {key: _without_omitted(item) for key, item in value.items() if not is_omitted(item)}
    if isinstance(value, list):
        return [_without_omitted(item) for item in value if not is_omitted(item)]
    return value


def foreign_module(
    task: PlayTask, inventory: Inventory, origin: Origin, arguments: dict[str, Any], free_text: Any
) -> ForeignModule:
    play = task.around.play
    top = play.own.folder if play.own else inventory.folder
    # As in Ansible, the modules that a role brings also serve the other roles of its play.
    roles = [use.role for use in reversed(task.around.role_chain)]
    for use in (*task.around.role_chain, *play.roles):
        roles += use.role.with_dependencies()
    libraries = [*(role.folder / "library" for role in roles), top / "library", *inventory.config.library]

    collections = list(task.role.collections)
    for keywords in reversed(task.keyword_layers):
        listed = keywords.get("collections") or []
        collections += [listed] if isinstance(listed, str) else listed

    return ForeignModule(
        origin=origin,
        module=task.written.action,
        arguments=_without_omitted(arguments),
        free_text=None if free_text is None else str(free_text),
        libraries=tuple(folder for folder in dict.fromkeys(libraries) if folder.is_dir()),
        collection_folders=(top / "collections", *inventory.config.collections_path),
        collections=tuple(dict.fromkeys(collections)),
    )
