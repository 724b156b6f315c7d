"""An inventory file, the variable files beside it, and `-e`."""

import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from provision.inventory.ini_format import read_ini
from provision.inventory.lookalikes import lookalike_hint
from provision.inventory.misplaced import check_variables
from provision.inventory.size_limits import check_variables_in_one_place
from provision.inventory.text import read_text, shown
from provision.inventory.tree import Inventory
from provision.inventory.yaml_file import expect_mapping, load_yaml, parse_yaml
from provision.inventory.yaml_format import read_yaml
from provision.model.errors import InputError, Place, Problem, bad_input
from provision.model.values import NOWHERE, PlacedDict, Vault, text_or_template

_YAML_SUFFIXES = (".yml", ".yaml", ".json")


def _is_yaml(path: Path, text: str) -> bool:
    if path.suffix.lower() in (*_YAML_SUFFIXES, ".ini"):
        return path.suffix.lower() != ".ini"
    first = re.search(r"(?m)^\s*([^#;\s].*)", text)
    return bool(first and re.match(r"---|\{|[^\s\[=]+:(\s|$)", first[1]))


def variable_files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for entry in sorted(path.iterdir()):
        backup = entry.name.startswith(".") or entry.name.endswith("~")
        if not backup and entry.suffix in ("", *_YAML_SUFFIXES):
            yield from variable_files(entry)


def _loosely(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower()).removesuffix("s")


def _misnamed_files(folder: Path, present: set[str], names: Collection[str]) -> list[Problem]:
    """A file for no host or group may be another inventory's, so only one that all but names one of ours is refused."""
    stems = {re.sub(r"\.(ya?ml|json)$", "", file): file for file in sorted(present)}
    without_a_file = {_loosely(name): name for name in names if name not in stems} if stems else {}
    problems: list[Problem] = []
    for stem, file in stems.items():
        if stem not in names and (meant := without_a_file.get(_loosely(stem))):
            hint = f"rename it to {meant}.yaml; if it is another inventory's, make an empty {meant}.yaml beside it"
            problems += bad_input(
                f"this file is not read, since nothing is called `{stem}`", Place(shown(folder / file), 1), hint
            ).problems
    return problems


def _read_variable_folder(inventory: Inventory, folder: Path, targets: dict[str, PlacedDict]) -> list[Problem]:
    present = {entry.name for entry in folder.iterdir()} if folder.is_dir() else set()
    problems = _misnamed_files(folder, present, targets)
    for name, target in targets.items() if present else ():
        found = [name + suffix for suffix in ("", *_YAML_SUFFIXES) if name + suffix in present]
        if len(found) > 1:
            hint = f"merge it into {found[0]}; Ansible would read only that one"
            problems += bad_input(f"`{name}` has two variable files", Place(shown(folder / found[1])), hint).problems
        for path in variable_files(folder / found[0]) if found else ():
            place = Place(shown(path), 1)
            try:
                content = load_yaml(path)
                if isinstance(content, Vault):
                    inventory.vaults[name] = content
                    continue
                variables = check_variables(expect_mapping(content, "a variable file", place))
            except InputError as error:
                problems += error.problems
                continue
            # Past a limit, the other files are not read.
            target.absorb(variables)
            check_variables_in_one_place(len(target), place)
            inventory.count_variables(len(variables), place)
    return problems


def _extra_vars(argument: str) -> PlacedDict:
    place = Place("-e")
    if argument.startswith("@"):
        return expect_mapping(load_yaml(Path(argument[1:]).expanduser(), place), "a variable file", place)
    if argument.lstrip().startswith("{"):
        return expect_mapping(parse_yaml(argument, "-e"), "the value", place)
    variables = PlacedDict(place)
    key, _, value = argument.partition("=")
    if key.isidentifier() and value.startswith(("[", "{")) and not value.startswith("{{"):
        variables.put(key, parse_yaml(value, "-e"), place)
        return variables
    for key, value in split_pairs(argument, place).items():
        variables.put(key, value, place)
    return variables


def split_pairs(text: str, place: Place) -> dict[str, str]:
    """`a=1 b="x y" c={{ d }}` as a mapping."""
    templates: list[str] = []

    def stash(found: re.Match[str]) -> str:
        templates.append(found[0])
        return f"\0{len(templates) - 1}\0"

    hint = "write KEY=VALUE, and quote a value that has spaces"
    lexer = shlex.shlex(re.sub(r"(?s)\{\{.*?\}\}|\{%.*?%\}", stash, text), posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    try:
        words = [re.sub(r"\0(\d+)\0", lambda found: templates[int(found[1])], word) for word in lexer]
    except ValueError:
        raise bad_input("a quote is not closed", place, hint) from None
    pairs = [word.partition("=") for word in words]
    if not all(key.isidentifier() and equals for key, equals, _ in pairs):
        raise bad_input("a word here is not KEY=VALUE", place, lookalike_hint(text) or hint)
    return {key: text_or_template(value, place) for key, _, value in pairs}


def load_inventory(path: Path, extra_vars: Sequence[str] = ()) -> Inventory:
    if path.is_dir():
        raise bad_input(f"{shown(path)} is a folder", None, "name the inventory file inside it")
    text = read_text(path)
    inventory = Inventory(path.absolute())
    if text.startswith("$ANSIBLE_VAULT"):
        Vault(text, Place(shown(path), 1)).refuse()
    if _is_yaml(path, text):
        read_yaml(inventory, parse_yaml(text, shown(path)), shown(path))
    else:
        read_ini(inventory, text, shown(path))
    inventory.finish()
    groups = {name: group.file_vars for name, group in inventory.groups.items()}
    hosts = {name: host.vars for name, host in inventory.hosts.items()}
    problems = _read_variable_folder(inventory, inventory.folder / "group_vars", groups)
    problems += _read_variable_folder(inventory, inventory.folder / "host_vars", hosts)
    if problems:
        raise InputError(*problems)
    for argument in extra_vars:
        inventory.extra_vars.absorb(check_variables(_extra_vars(argument)))
    return inventory


def named_hosts(targets: Sequence[str], extra_vars: Sequence[str] = (), with_roles: bool = False) -> Inventory:
    """For `user@host` or `user@host:port` in place of an inventory. It asks nothing of the hosts."""
    inventory = Inventory(Path(targets[0]).absolute())
    for target in targets:
        (user, _, name), place = target.rpartition("@"), Place(target)
        variables = PlacedDict(place)
        if not with_roles:
            variables.put("roles", [], NOWHERE)
        if user:
            variables.put("ansible_user", user, place)
        inventory.add_hosts("all", name, variables, place)
    inventory.finish()
    for argument in extra_vars:
        inventory.extra_vars.absorb(check_variables(_extra_vars(argument)))
    return inventory
