"""Loads an inventory: its file, the variable files beside it, and `-e`."""

import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from provision.inventory.ansible.ini_format import read_ini
from provision.inventory.ansible.misplaced import check_variables
from provision.inventory.ansible.tree import Inventory
from provision.inventory.ansible.yaml_format import read_yaml
from provision.inventory.lookalikes import lookalike_hint
from provision.inventory.size_limits import check_variables_in_one_place
from provision.inventory.text import read_text, shown
from provision.inventory.yaml_file import VAULT_HEADER, expect_mapping, load_yaml, parse_yaml
from provision.model.errors import Citation, InputError, Place, Problem, bad_input
from provision.model.values import NOWHERE, PlacedDict, Vault, text_or_template

_YAML_SUFFIXES = (".yml", ".yaml", ".json")
# In Ansible's order of preference.
_VARIABLE_FILE_SUFFIXES = ("", *_YAML_SUFFIXES)
_YAML_SUFFIX = re.compile(r"\.(ya?ml|json)$")
_FIRST_LINE_OF_CODE = re.compile(r"(?m)^\s*([^#;\s].*)")
# `---`, `{` or `all:`.
_START_OF_YAML = re.compile(r"---|\{|[^\s\[=]+:(\s|$)")
_TEMPLATE_TAG = re.compile(r"(?s)\{\{.*?\}\}|\{%.*?%\}")
# A tag's number between two NULs, which no user's text has.
_TAG_PLACEHOLDER = re.compile(r"\0(\d+)\0")
_PAIRS_HINT = "write KEY=VALUE, and quote a value that has spaces"


# group_vars/ and host_vars/


def variable_files(path: Path) -> Iterator[Path]:
    """Yield the path if it is a file. If it is a folder, yield the variable files in it at any depth, in order."""
    if not path.is_dir():
        yield path
        return
    for entry in sorted(path.iterdir()):
        is_hidden_or_backup = entry.name.startswith(".") or entry.name.endswith("~")
        if not is_hidden_or_backup and entry.suffix in _VARIABLE_FILE_SUFFIXES:
            yield from variable_files(entry)


def _loose_spelling(name: str) -> str:
    """Return a spelling that is the same for `GPU-nodes` and `gpu_node`."""
    return re.sub(r"[-_ ]", "", name.lower()).removesuffix("s")


def _misnamed_files(folder: Path, files: set[str], names: Collection[str]) -> list[Problem]:
    """Return a problem for each file whose name is nearly that of a host or group with no file.

    A file with any other unknown name is left alone, since it may be another inventory's.
    """
    files_by_stem = {_YAML_SUFFIX.sub("", file): file for file in sorted(files)}
    names_without_a_file = {_loose_spelling(name): name for name in names if name not in files_by_stem}
    problems = []
    for stem, file in files_by_stem.items():
        meant = names_without_a_file.get(_loose_spelling(stem))
        if meant and stem not in names:
            message = f"this file is not read, since no host or group is called `{stem}`"
            hint = f"rename it to {meant}.yaml; if it is another inventory's, make an empty {meant}.yaml beside it"
            problems.append(Problem(message, (Citation(Place(shown(folder / file), 1)),), hint=hint))
    return problems


def _read_files(inventory: Inventory, path: Path, name: str, target: PlacedDict) -> list[Problem]:
    """Add the variables in the file or folder of one host or group to `target`, and return the problems in them."""
    problems: list[Problem] = []
    for file in variable_files(path):
        place = Place(shown(file), 1)
        try:
            content = load_yaml(file)
            if isinstance(content, Vault):
                inventory.vaults[name] = content
                continue
            variables = expect_mapping(content, "a variable file", place)
            check_variables(variables)
        except InputError as error:
            problems += error.problems
            continue
        target.absorb(variables)
        # These errors are not collected: past a limit, the other files are not read.
        check_variables_in_one_place(len(target), place)
        inventory.count_variables(len(variables), place)
    return problems


def _read_folder(inventory: Inventory, folder: Path, targets: dict[str, PlacedDict]) -> list[Problem]:
    """Read one of the two folders. `targets` has the mapping that each host's or group's variables go into."""
    if not folder.is_dir():
        return []
    files = {entry.name for entry in folder.iterdir()}
    problems = _misnamed_files(folder, files, targets)
    for name, target in targets.items():
        own_files = [name + suffix for suffix in _VARIABLE_FILE_SUFFIXES if name + suffix in files]
        if len(own_files) > 1:
            cite = Citation(Place(shown(folder / own_files[1])))
            hint = f"merge it into {own_files[0]}; Ansible would read only that one"
            problems.append(Problem(f"`{name}` has two variable files", (cite,), hint=hint))
        if own_files:
            problems += _read_files(inventory, folder / own_files[0], name, target)
    return problems


def _read_variable_folders(inventory: Inventory) -> None:
    """Add the variables in both folders to the inventory. Raises the problems of all their files at once."""
    groups = {name: group.file_vars for name, group in inventory.groups.items()}
    hosts = {name: host.vars for name, host in inventory.hosts.items()}
    problems = _read_folder(inventory, inventory.folder / "group_vars", groups)
    problems += _read_folder(inventory, inventory.folder / "host_vars", hosts)
    if problems:
        raise InputError(*problems)


# Variables on the command line


def _split_words(text: str, place: Place) -> list[str]:
    """Split text at spaces outside quotes. A template's tag stays whole, with its own spaces and quotes."""
    tags: list[str] = []

    def take_out(tag: re.Match[str]) -> str:
        tags.append(tag[0])
        return f"\0{len(tags) - 1}\0"

    def put_back(placeholder: re.Match[str]) -> str:
        return tags[int(placeholder[1])]

    lexer = shlex.shlex(_TEMPLATE_TAG.sub(take_out, text), posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    lexer.escape = ""
    try:
        return [_TAG_PLACEHOLDER.sub(put_back, word) for word in lexer]
    except ValueError:
        raise bad_input("a quote is not closed", place, _PAIRS_HINT) from None


def split_pairs(text: str, place: Place) -> dict[str, str]:
    """Return text such as `a=1 b="x y" c={{ d }}` as a mapping."""
    pairs = {}
    for word in _split_words(text, place):
        key, equals_sign, value = word.partition("=")
        if not equals_sign or not key.isidentifier():
            raise bad_input("a word here is not KEY=VALUE", place, lookalike_hint(text) or _PAIRS_HINT)
        pairs[key] = text_or_template(value, place)
    return pairs


def _read_extra_vars(argument: str) -> PlacedDict:
    """Return the variables of one `-e`: `@FILE`, a mapping in YAML, `name=[a, b]`, or pairs of plain text."""
    place = Place("-e")
    if argument.startswith("@"):
        path = Path(argument.removeprefix("@")).expanduser()
        return expect_mapping(load_yaml(path, place), "a variable file", place)
    if argument.lstrip().startswith("{"):
        return expect_mapping(parse_yaml(argument, "-e", is_file=False), "the value", place)

    variables = PlacedDict(place)
    name, _, value = argument.partition("=")
    is_list_or_mapping = value.startswith(("[", "{")) and not value.startswith("{{")
    if name.isidentifier() and is_list_or_mapping:
        variables.put(name, parse_yaml(value, "-e", is_file=False), place)
    else:
        for name, value in split_pairs(argument, place).items():
            variables.put(name, value, place)
    return variables


def _add_extra_vars(inventory: Inventory, arguments: Sequence[str]) -> None:
    for argument in arguments:
        variables = _read_extra_vars(argument)
        check_variables(variables)
        inventory.extra_vars.absorb(variables)


# The inventory as a whole


def is_yaml(path: Path, text: str) -> bool:
    """Tell YAML from INI by the file's suffix or, failing that, by its first line."""
    suffix = path.suffix.lower()
    if suffix in _YAML_SUFFIXES:
        return True
    if suffix == ".ini":
        return False
    first_line = _FIRST_LINE_OF_CODE.search(text)
    return bool(first_line and _START_OF_YAML.match(first_line[1]))


def load_inventory(path: Path, extra_vars: Sequence[str] = ()) -> Inventory:
    """Return the inventory in a YAML or INI file. `extra_vars` has the argument of each `-e`."""
    name = shown(path)
    if path.is_dir():
        raise bad_input(f"{name} is a folder", None, "name the inventory file inside it")
    text = read_text(path)
    if text.startswith(VAULT_HEADER):
        Vault(text, Place(name, 1)).refuse()

    inventory = Inventory(path.absolute())
    if is_yaml(path, text):
        read_yaml(inventory, parse_yaml(text, name), name)
    else:
        read_ini(inventory, text, name)
    inventory.finish()
    _read_variable_folders(inventory)
    _add_extra_vars(inventory, extra_vars)
    return inventory


def named_hosts(targets: Sequence[str], extra_vars: Sequence[str] = (), with_roles: bool = False) -> Inventory:
    """Return an inventory of hosts that were named as `user@host` or `user@host:port`.

    The hosts have no roles, unless `with_roles` leaves them the default ones.
    """
    inventory = Inventory(Path(targets[0]).absolute())
    users: dict[str, str] = {}
    for target in targets:
        place = Place(target)
        user, _, host = target.rpartition("@")
        if users.setdefault(host, user) != user:
            raise bad_input(f"{host} is named twice, with different accounts", place, "name each host once")
        variables = PlacedDict(place)
        if not with_roles:
            variables.put("roles", [], NOWHERE)
        if user:
            variables.put("ansible_user", user, place)
        inventory.add_hosts("all", host, variables, place)
    inventory.finish()
    _add_extra_vars(inventory, extra_vars)
    return inventory
