"""Explains a filter, test or lookup that we lack. It may be a plugin of the lab's own, which is never run."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from provision.inventory.templating.evaluation import RUN
from provision.inventory.text import shown
from provision.model.errors import suggest


def _plugin_files(kind: str) -> Iterator[Path]:
    inventory = RUN.inventory
    if inventory is None:
        return
    for folder in inventory.config.plugin_folders:
        yield from sorted(folder.glob("*.py"))
    tops = [top for top in (inventory.project_folder, inventory.folder) if top]
    for top in tops:
        yield from sorted(top.glob(f"{kind}_plugins/*.py"))
    for roles in (*(top / "roles" for top in tops), *inventory.config.roles_path):
        yield from sorted(roles.glob(f"*/{kind}_plugins/*.py"))


def _defines(path: Path, kind: str, name: str) -> bool:
    if kind == "lookup":
        return path.stem == name
    try:
        source = path.read_text(errors="replace")
    except OSError:
        return False
    return bool(re.search(rf"""["']{re.escape(name)}["']\s*:|\b{re.escape(name)}=|def {re.escape(name)}\(""", source))


def missing_plugin(kind: str, name: str, supported: Collection[str]) -> tuple[str, str]:
    """Return a message and a hint. `kind` is `filter`, `test` or `lookup`."""
    for path in _plugin_files(kind):
        if _defines(path, kind, name):
            message = f"the {kind} `{name}` is your own plugin {shown(path)}, and provision cannot run plugins"
            return message, "write the same in Jinja, as a variable or a macro"
    short_names = [other for other in supported if other.isidentifier()]
    return f"the {kind} `{name}` is not supported", suggest(name.rpartition(".")[2], short_names)
