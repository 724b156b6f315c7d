"""Finds roles and included files, and reads each of them once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from provision.inventory.ansible.tree import Inventory
from provision.inventory.ansible.variable_folders import variable_files
from provision.inventory.size_limits import check_variables_in_one_place
from provision.inventory.text import shown
from provision.inventory.yaml_file import expect_mapping, load_yaml
from provision.model.errors import Citation, InputError, MissingFile, Place, Problem, bad_input, suggest
from provision.model.values import NOWHERE, PlacedDict, Template
from provision.tasks.keywords import INHERITED_KEYWORDS, check_variables_keyword, tags_of
from provision.tasks.parse import TaskReader
from provision.tasks.tree import BUNDLED, Node, Role, RoleUse, tasks_in

OUR_PREFIX = "provision."  # `provision.cuda` always means the bundled role


@dataclass(frozen=True)
class RoleFiles:
    """Which file of each of a role's folders is read. An include may name others than `main`."""

    tasks: str = "main"
    handlers: str = "main"
    defaults: str = "main"
    vars: str = "main"


_MAIN_FILES = RoleFiles()


def _file_in(folder: Path, stem: str, named_at: Place | None = None) -> Path | None:
    """Return the file that Ansible would read. For variables, it may also be a folder of files."""
    may_be_a_folder = folder.name in ("defaults", "vars")
    found = []
    for suffix in (".yml", ".yaml", ".json", ""):
        path = folder / (stem + suffix)
        if path.exists() and (may_be_a_folder or not path.is_dir()):
            found.append(path)
    if len(found) > 1:
        message = f"there is both {found[0].name} and {found[1].name}"
        raise bad_input(message, Place(shown(folder)), "merge them into one")
    if not found and stem != "main":
        raise MissingFile(
            *bad_input(f"there is no file `{stem}` in {shown(folder)}", named_at, "check the name").problems
        )
    return found[0] if found else None


def read_variables(path: Path | None) -> PlacedDict:
    """Return the variables in a file, or in a folder of files."""
    variables = PlacedDict()
    if path is None:
        return variables
    for file in variable_files(path):
        place = Place(shown(file), 1)
        variables.absorb(expect_mapping(load_yaml(file), "the file", place))
        check_variables_in_one_place(len(variables), place)
    return variables


class Library:
    """The roles and files of one run. All hosts share it."""

    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self._roles: dict[tuple[str, Path, RoleFiles], Role] = {}
        self._files: dict[tuple[Path, tuple[Path, ...], bool], tuple[Node, ...]] = {}

    def _role_folders(self, beside: Role | None, playbook_folder: Path | None) -> list[Path]:
        """Return the folders in which a role is looked for, in order. `beside` is the role that names it."""
        inventory = self.inventory
        siblings = [beside.folder.parent] if beside and not beside.is_playbook else []
        if inventory.playbook is None:
            # Ansible's folders come last, so that a role from Galaxy never takes the place of a bundled one.
            return [inventory.folder / "roles", Path.cwd() / "roles", *siblings, BUNDLED, *inventory.config.roles_path]
        top = playbook_folder or inventory.playbook.parent
        return [top / "roles", *inventory.config.roles_path, *siblings, top]

    def _candidates(self, name: str, parents: Sequence[Path]) -> list[Path]:
        if name.startswith(OUR_PREFIX):
            return [BUNDLED / name.removeprefix(OUR_PREFIX)]
        candidates = [parent / Path(name).expanduser() for parent in parents]
        if "/" in name:
            candidates.append(Path(name).absolute())
        elif name.count(".") == 2:
            namespace, collection, role = name.split(".")
            tops = [parent.parent / "collections" for parent in parents[:1]]
            for top in (*tops, *self.inventory.config.collections_path):
                if top.name != "ansible_collections":
                    top /= "ansible_collections"
                candidates.append(top / namespace / collection / "roles" / role)
        return candidates

    def _no_such_role(self, named: Citation, parents: Sequence[Path]) -> InputError:
        name = named.text
        known = {OUR_PREFIX + entry.name for entry in BUNDLED.iterdir()} if "." in name else set()
        for parent in parents:
            if parent.is_dir():
                known.update(entry.name for entry in parent.iterdir() if entry.is_dir())

        if self.inventory.playbook is None:
            message = f"there is no role `{name}` in roles/ beside the inventory, in this folder, or bundled"
        else:
            message = f"there is no role `{name}` in roles/ beside the playbook, or in `roles_path`"
        if (BUNDLED / name).is_dir():
            hint = f"for the bundled role, write `{OUR_PREFIX}{name}`"
        elif "." in name and not name.startswith(OUR_PREFIX):
            hint = suggest(
                name, known, otherwise="if it is from Galaxy, run `ansible-galaxy install -r requirements.yml`"
            )
        else:
            hint = suggest(name, known)
        return MissingFile(*bad_input(message, named.place, hint).problems)

    def role(
        self,
        named: Citation,
        beside: Role | None = None,
        playbook_folder: Path | None = None,
        files: RoleFiles = _MAIN_FILES,
        needed_by: Sequence[Path] = (),
    ) -> Role:
        """Return a role with its dependencies. `needed_by` are the roles through whose dependencies it was reached."""
        parents = self._role_folders(beside, playbook_folder)
        folders = [folder for folder in self._candidates(named.text, parents) if folder.is_dir()]
        if not folders:
            raise self._no_such_role(named, parents)
        folder = folders[0]
        if folder.resolve() in needed_by:
            raise bad_input(f"the role `{named.text}` depends on itself", named.place, "take out this dependency")

        key = (named.text, folder, files)
        if key not in self._roles:
            role, meta = self._read_role(named, folder, files)
            dependencies = self.uses(meta, "dependencies", role, playbook_folder, [*needed_by, folder.resolve()])
            if self.inventory.playbook and folder == BUNDLED / "docker":  # an inventory's `roles` get it by their order
                dependencies += (RoleUse(self.bundled("container_toolkit")),)
            self._roles[key] = replace(role, dependencies=dependencies)
        return self._roles[key]

    def bundled(self, name: str) -> Role:
        """Return our own role of this name, even where the lab has one that is called the same."""
        return self.role(Citation(NOWHERE, OUR_PREFIX + name))

    def _read_role(self, named: Citation, folder: Path, files: RoleFiles) -> tuple[Role, PlacedDict]:
        """Return the role without its dependencies, and the contents of its meta/main file, which names those."""
        parts = ("tasks", "handlers", "defaults", "vars", "meta", "library")
        is_from_inventory = self.inventory.playbook is None and files == _MAIN_FILES
        if is_from_inventory and not any(_file_in(folder / part, "main") for part in parts):
            raise bad_input(
                f"the role `{named.text}` is empty", Place(shown(folder)), "put its tasks in tasks/main.yaml"
            )

        problems: list[Problem] = []
        nodes = {}
        for part, stem in (("tasks", files.tasks), ("handlers", files.handlers)):
            path = _file_in(folder / part, stem, named.place)
            reader = TaskReader((folder / part, folder / "tasks", folder))
            nodes[part] = reader.read(path) if path else ()
            problems += reader.problems
        for handler in tasks_in(nodes["handlers"]):
            if handler.action == "check":
                problems += bad_input("a `check` cannot be a handler", handler.place, "move it to the tasks").problems
        if problems:
            raise InputError(*problems)

        meta = read_variables(_file_in(folder / "meta", "main"))
        role = Role(
            folder.name if "/" in named.text else named.text.removeprefix(OUR_PREFIX),
            folder,
            nodes["tasks"],
            nodes["handlers"],
            defaults=read_variables(_file_in(folder / "defaults", files.defaults, named.place)),
            vars=read_variables(_file_in(folder / "vars", files.vars, named.place)),
            allows_duplicates=bool(meta.get("allow_duplicates")),
            collections=tuple(meta.get("collections") or ()),
        )
        return role, meta

    def uses(
        self, entry: PlacedDict, key: str, beside: Role, playbook_folder: Path | None, needed_by: Sequence[Path] = ()
    ) -> tuple[RoleUse, ...]:
        """Return the roles under a play's `roles` or a role's `dependencies`."""
        listed = entry.get(key) or []
        if not isinstance(listed, list):
            raise bad_input(f"`{key}` must be a list of roles", entry.places[key], "start each role with `- `")
        uses = []
        problems: list[Problem] = []
        for index, item in enumerate(listed):
            place = entry[key].places[index]
            try:
                named, keywords, parameters = _parts_of_use(item, place)
                role = self.role(named, beside, playbook_folder, needed_by=needed_by)
                uses.append(RoleUse(role, keywords, parameters, tags_of(keywords)))
            except InputError as error:
                problems += error.problems
        if problems:
            raise InputError(*problems)
        return tuple(uses)

    def tasks(self, path: Path, folders: Sequence[Path], is_secret: bool = False) -> tuple[Node, ...]:
        """Return the tasks in an included file. The files that it imports are looked for in `folders`."""
        key = (path, tuple(folders), is_secret)
        if key not in self._files:
            reader = TaskReader(folders)
            nodes = reader.read(path, is_secret=is_secret)
            if reader.problems:
                raise InputError(*reader.problems)
            self._files[key] = nodes
        return self._files[key]


def _parts_of_use(item: Any, place: Place) -> tuple[Citation, PlacedDict, PlacedDict]:
    """Return the name, the keywords and the parameters in one entry of a list of roles."""
    keywords = PlacedDict(place)
    parameters = PlacedDict(place)
    name = item
    if isinstance(item, PlacedDict):
        name_key = "role" if "role" in item else "name"
        name = item.get(name_key) or item.get("src")
        for key, value in item.items():
            if key in (name_key, "src"):
                continue
            part = keywords if key in INHERITED_KEYWORDS else parameters
            part.put(key, value, item.places[key])
    if not isinstance(name, str) or isinstance(name, Template):
        hint = "write `- NAME` or `- role: NAME`; for a name that is a template, use `include_role`"
        raise bad_input("this entry does not name a role", place, hint)
    check_variables_keyword(keywords)
    return Citation(place, name), keywords, parameters
