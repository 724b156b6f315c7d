"""Reads YAML into values that know their file and line.

The values are built from the parser's events, so that the limits apply before memory is spent.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from provision.inventory.lookalikes import is_blank_or_colon, lookalike_hint
from provision.inventory.notices import NOTICES
from provision.inventory.size_limits import MAX_DEPTH, nested_too_deeply
from provision.inventory.text import read_variables_text, shown
from provision.inventory.yaml_errors import QUOTE_THE_TEMPLATE, control_character_error, syntax_error
from provision.model import vault
from provision.model.errors import Citation, InputError, Place, Problem, bad_input
from provision.model.secrets import remember_all_in
from provision.model.values import Decrypted, PlacedDict, PlacedList, TypedFloat, TypedInt, Vault, text_or_template

MAX_ALIASED_VALUES = 1_000_000
MAX_WRITTEN_VALUES = 400_000

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG_PREFIX = "tag:yaml.org,2002:"
_COLLECTION_TAGS = (None, "!", "!unsafe", _TAG_PREFIX + "map", _TAG_PREFIX + "seq")
_MERGE_KEY = object()  # stands for `<<`
_IN_CURLY_QUOTES = re.compile("[\u201c\u2018].*[\u201d\u2019]")
# `name:value`, which YAML reads as one text.
_NO_SPACE_AFTER_COLON = re.compile(r"\w+:\S")


class _Anchored(NamedTuple):
    """What an anchor names, and how many values that is with everything inside it."""

    value: Any
    size: int


def _check_length(text: str, name: str) -> None:
    """Refuse a file with too many values. They are counted first, since that is ten times as fast as building them."""
    if len(text) < 2 * MAX_WRITTEN_VALUES:
        return
    count = 0
    depth = 0
    events: Iterator[Any] = yaml.parse(text, Loader=_LOADER)
    for event in events:
        if isinstance(event, yaml.NodeEvent):
            count += 1
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_DEPTH + 1:
            raise nested_too_deeply(Place(name, event.start_mark.line + 1))
        if count > MAX_WRITTEN_VALUES:
            message = f"the file goes past the limit of {MAX_WRITTEN_VALUES:,} names and values"
            raise bad_input(message, Place(name, event.start_mark.line + 1), "keep large data in a role's files/")


def _unknown_tag(place: Place) -> InputError:
    # The tag is not quoted, since it may be a password that starts with `!`.
    message = "a value that starts with `!` has a YAML tag, and this one is not supported"
    return bad_input(message, place, "quote the value if it is text")


def _decrypted(encrypted: str, place: Place) -> Decrypted | Vault:
    try:
        return Decrypted(vault.decrypt_value(encrypted, place))
    except InputError as error:
        return Vault(encrypted, error)


def _check_key(key: Any, mapping: PlacedDict, place: Place) -> None:
    """Refuse a key that the mapping already has, or that has a stray character at an end."""
    if key in mapping:
        cites = (Citation(mapping.places[key], "first here"), Citation(place, "again here"))
        hint = "merge the two; YAML would silently drop the first"
        raise InputError(Problem(f"`{key}` is given twice", cites, hint=hint))
    if not isinstance(key, str) or not key:
        return
    if is_blank_or_colon(key[0]) or is_blank_or_colon(key[-1]):
        raise bad_input("the key on this line has a stray character", place, lookalike_hint(key))


def _check_no_colon_in(key: str, place: Place) -> None:
    """Refuse `{cuda:11.8}`, in which YAML sees one key with no value."""
    for index, character in enumerate(key):
        if character == ":" or is_blank_or_colon(character):
            hint = lookalike_hint(key[index : index + 2]) or "put a space after the colon"
            raise bad_input(f"YAML reads `{key[:index]}` and its value as one name, with no value", place, hint)


def _merge_into(merged: PlacedDict, value: Any, place: Place) -> None:
    """Add the mapping, or the list of mappings, that follows a `<<`. Of a list, the earlier ones win."""
    sources = value if isinstance(value, list) else [value]
    for source in reversed(sources):
        if not isinstance(source, PlacedDict):
            raise bad_input("`<<` merges mappings only", place, "write `<<: *anchor`")
        merged.absorb(source)


class _Builder:
    """Builds the value of one file. Each method takes the events of one node from the parser."""

    def __init__(self, text: str, name: str, is_strict: bool) -> None:
        self._name = name
        # Around a check for something that Ansible accepts.
        self._slips: Callable[[], AbstractContextManager[None]] = nullcontext if is_strict else NOTICES.tolerating
        self._events: Iterator[Any] = yaml.parse(text, Loader=_LOADER)
        self._scalar_reader: Any = yaml.SafeLoader("")
        self._anchors: dict[str, _Anchored] = {}
        self._value_count = 0  # an alias counts as all that it stands for
        self._aliased_count = 0

    def document(self) -> Any:
        """Return the value of the file's only document. Empty documents do not count."""
        document = None
        for event in self._events:
            if not isinstance(event, yaml.DocumentStartEvent):
                continue
            value = self._node(next(self._events), depth=0, is_unsafe=False)
            if value is None:
                continue
            if document is not None:
                raise bad_input("a second YAML document starts here", self._place_of(event), "remove `---`")
            document = value
        return document

    def _place_of(self, event: Any) -> Place:
        return Place(self._name, event.start_mark.line + 1)

    def _node(self, event: Any, depth: int, is_unsafe: bool, is_hosts: bool = False) -> Any:
        """Return the value that starts with this event. Under Ansible's `!unsafe`, no text becomes a template."""
        place = self._place_of(event)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), place)
        if depth > MAX_DEPTH:
            raise nested_too_deeply(place)
        count_before = self._value_count
        self._value_count += 1
        is_unsafe = is_unsafe or event.tag == "!unsafe"
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event, place, is_unsafe)
        elif event.tag not in _COLLECTION_TAGS:
            raise _unknown_tag(place)
        elif isinstance(event, yaml.MappingStartEvent):
            # A host's name may hold a port or a range, and so a colon.
            check_colons = bool(event.flow_style) and not is_hosts
            value = self._mapping(place, depth + 1, is_unsafe, check_colons)
        else:
            value = self._sequence(place, depth + 1, is_unsafe)
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(value, self._value_count - count_before)
        return value

    def _alias(self, anchor: str, place: Place) -> Any:
        if anchor not in self._anchors:
            # The alias is not quoted, since it may be a password that starts with `*`.
            message = "a value that starts with `*` is an alias, and this one has no anchor above it"
            raise bad_input(message, place, "quote it if it is text")
        anchored = self._anchors[anchor]
        self._value_count += anchored.size
        self._aliased_count += anchored.size
        if self._aliased_count > MAX_ALIASED_VALUES:
            message = f"aliases expand past the limit of {MAX_ALIASED_VALUES:,} values"
            raise bad_input(message, place, "put shared values in a group's vars")
        return anchored.value

    def _scalar(self, event: Any, place: Place, is_unsafe: bool) -> Any:
        text = event.value
        tag = event.tag
        if tag in ("!vault", "!vault-encrypted"):
            return _decrypted(text, place)
        if tag == "!unsafe":
            return text
        if tag in (None, "!"):
            tag = self._scalar_reader.resolve(yaml.ScalarNode, text, event.implicit)
        kind = tag.removeprefix(_TAG_PREFIX)
        if kind in ("str", "value", "timestamp"):  # a lone `=` and a date stay text
            if not event.style and _IN_CURLY_QUOTES.fullmatch(text):
                hint = "use straight quotes; to keep the curly ones, put straight ones around them"
                with self._slips():
                    raise bad_input("this value is in curly quotes, which YAML takes as part of it", place, hint)
            return text if is_unsafe else text_or_template(text, place)
        if kind == "merge":
            return _MERGE_KEY
        if kind in ("int", "float", "bool", "null"):
            return self._converted(text, tag, place)
        raise _unknown_tag(place)

    def _converted(self, text: str, tag: str, place: Place) -> Any:
        """Return a boolean, None, or a number that keeps its spelling."""
        kind = tag.removeprefix(_TAG_PREFIX)
        try:
            construct = self._scalar_reader.yaml_constructors[tag]
            value = construct(self._scalar_reader, yaml.ScalarNode(tag, text))
        except (ValueError, KeyError, IndexError):
            raise bad_input(f"this value is not a valid {kind}", place, "quote it if it is text") from None
        if kind == "int":
            return TypedInt.of(value, text)
        if kind == "float":
            return TypedFloat.of(value, text)
        return value

    def _sequence(self, place: Place, depth: int, is_unsafe: bool) -> PlacedList:
        items = PlacedList(place)
        for event in self._events:
            if isinstance(event, yaml.SequenceEndEvent):
                break
            items.put(self._node(event, depth, is_unsafe), self._place_of(event))
        return items

    def _mapping(self, place: Place, depth: int, is_unsafe: bool, check_colons: bool) -> PlacedDict:
        own = PlacedDict(place)
        merged = PlacedDict(place)
        for key_event in self._events:
            if isinstance(key_event, yaml.MappingEndEvent):
                break
            key = self._node(key_event, depth, is_unsafe)
            key_place = self._place_of(key_event)
            is_text = isinstance(key, str)  # any other key may be a Vault, which cannot be compared
            value = self._node(next(self._events), depth, is_unsafe, is_hosts=is_text and key == "hosts")
            if check_colons and is_text and value is None and not _is_quoted(key_event):
                with self._slips():
                    _check_no_colon_in(key, key_place)
            if key is _MERGE_KEY:
                _merge_into(merged, value, key_place)
            elif isinstance(key, dict | list | Vault):
                raise bad_input("YAML reads a key here that is not plain text", key_place, QUOTE_THE_TEMPLATE)
            else:
                try:
                    _check_key(key, own, key_place)
                except InputError:
                    with self._slips():  # entered only now, since that is slow for every key
                        raise
                own.put(key, value, key_place)
        if not merged:
            return own
        merged.absorb(own)
        return merged


def _is_quoted(event: Any) -> bool:
    return isinstance(event, yaml.ScalarEvent) and bool(event.style)


def parse_yaml(text: str, name: str, is_file: bool = True, is_strict: bool = False) -> Any:
    """Return the value of a YAML text. `name` is the file, or else the flag, that errors cite.

    With `is_strict`, a slip such as a repeated key is an error even in an Ansible project.
    """
    try:
        _check_length(text, name)
        document = _Builder(text, name, is_strict).document()
    except yaml.MarkedYAMLError as error:
        raise syntax_error(error, text, name, is_file) from None
    except yaml.YAMLError:
        raise control_character_error(text, name) from None
    if vault.was_encrypted(Place(name)):
        remember_all_in(document)
    return document


def load_yaml(path: Path, named_at: Place | None = None) -> Any:
    """Return the value of a YAML file, which is decrypted if need be."""
    return parse_yaml(read_variables_text(path, named_at), shown(path))


def _how_to_make_a_mapping(value: Any) -> str:
    if isinstance(value, str):
        if hint := lookalike_hint(value):
            return hint
        if _NO_SPACE_AFTER_COLON.match(value):
            return "put a space after the colon"
    return "write `name: value` lines, with no `-`"


def expect_mapping(value: Any, what: str, place: Place) -> PlacedDict:
    """Return the value, which must be a mapping. No value at all counts as an empty one."""
    if value is None:
        return PlacedDict(place)
    if isinstance(value, Vault):
        value.refuse()
    if not isinstance(value, PlacedDict):
        raise bad_input(f"{what} must be a mapping", place, _how_to_make_a_mapping(value))
    return value
