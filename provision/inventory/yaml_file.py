"""YAML to placed values, built from the parser's events so that limits apply before memory is spent."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from provision.inventory.lookalikes import is_blank_or_colon
from provision.inventory.lookalikes import lookalike_hint as lookalike_hint
from provision.inventory.text import read_text, shown
from provision.model.errors import Citation, InputError, Place, Problem, bad_input
from provision.model.values import PlacedDict, PlacedList, TypedFloat, TypedInt, Vault, text_or_template

MAX_DEPTH = 64
MAX_ALIASED_VALUES = 1_000_000
MAX_WRITTEN_VALUES = 400_000
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_MERGE = object()
_CURLY_QUOTED = re.compile("[\u201c\u2018].*[\u201d\u2019]")


def _too_deep(place: Place) -> InputError:
    return bad_input(f"values are nested past the limit of {MAX_DEPTH} levels", place, "flatten them")


def _check_length(text: str, name: str) -> None:
    """Count first, since the parser alone is ten times as fast as building values."""
    if len(text) < 2 * MAX_WRITTEN_VALUES:
        return
    count = depth = 0
    events: Iterator[Any] = yaml.parse(text, Loader=_LOADER)
    for event in events:
        count += isinstance(event, yaml.NodeEvent)
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH + 1:
            raise _too_deep(Place(name, event.start_mark.line + 1))
        if count > MAX_WRITTEN_VALUES:
            message = f"the file goes past the limit of {MAX_WRITTEN_VALUES:,} names and values"
            raise bad_input(message, Place(name, event.start_mark.line + 1), "keep large data in a role's files/")


class _Builder:
    def __init__(self, text: str, name: str) -> None:
        self.name = name
        self.events: Iterator[Any] = yaml.parse(text, Loader=_LOADER)
        self.scalars = yaml.SafeLoader("")
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.count = self.aliased = 0

    def place(self, event: Any) -> Place:
        return Place(self.name, event.start_mark.line + 1)

    def document(self) -> Any:
        found = None
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self.value(next(self.events), 0)
                if found is not None and value is not None:
                    raise bad_input("a second YAML document starts here", self.place(event), "remove `---`")
                found = found if value is None else value
        return found

    def value(self, event: Any, depth: int, unsafe: bool = False, under: Any = None) -> Any:
        place = self.place(event)
        if isinstance(event, yaml.AliasEvent):
            return self.alias(str(event.anchor), place)
        if depth > MAX_DEPTH:
            raise _too_deep(place)
        start = self.count
        self.count += 1
        unsafe = unsafe or event.tag == "!unsafe"
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = self.scalar(event, place, unsafe)
        elif event.tag not in (None, "!", "!unsafe", _TAG + "map", _TAG + "seq"):
            raise self.unknown_tag(place)
        elif isinstance(event, yaml.MappingStartEvent):
            # A host's name may hold a port or a range, and so a colon.
            value = self.mapping(place, depth + 1, unsafe, may_run_on=bool(event.flow_style) and under != "hosts")
        else:
            value = PlacedList(place)
            while not isinstance(item := next(self.events), yaml.SequenceEndEvent):
                value.put(self.value(item, depth + 1, unsafe), self.place(item))
        if event.anchor:
            self.anchors[event.anchor] = (value, self.count - start)
        return value

    def alias(self, anchor: str, place: Place) -> Any:
        if anchor not in self.anchors:
            # It is not quoted, since it may be a password that starts with `*`. The same goes for a tag.
            message = "a value that starts with `*` is an alias, and this one has no anchor above it"
            raise bad_input(message, place, "quote it if it is text")
        value, size = self.anchors[anchor]
        self.count += size
        self.aliased += size
        if self.aliased > MAX_ALIASED_VALUES:
            message = f"aliases expand past the limit of {MAX_ALIASED_VALUES:,} values"
            raise bad_input(message, place, "put shared values in a group's vars")
        return value

    def unknown_tag(self, place: Place) -> InputError:
        message = "a value that starts with `!` has a YAML tag, and this one is not supported"
        return bad_input(message, place, "quote the value if it is text")

    def scalar(self, event: Any, place: Place, unsafe: bool) -> Any:
        text, tag = event.value, event.tag
        if tag in ("!vault", "!vault-encrypted"):
            return Vault(text, place)
        if tag == "!unsafe":
            return text
        if tag in (None, "!"):
            tag = self.scalars.resolve(yaml.ScalarNode, text, event.implicit)  # type: ignore[no-untyped-call]
        kind = tag.removeprefix(_TAG)
        if kind in ("str", "value", "timestamp"):
            if not event.style and _CURLY_QUOTED.fullmatch(text):
                hint = "use straight quotes; to keep the curly ones, put straight ones around them"
                raise bad_input("this value is in curly quotes, which YAML takes as part of it", place, hint)
            return text if unsafe else text_or_template(text, place)
        if kind == "merge":
            return _MERGE
        if kind not in ("int", "float", "bool", "null"):
            raise self.unknown_tag(place)
        try:
            value = self.scalars.yaml_constructors[tag](self.scalars, yaml.ScalarNode(tag, text))
        except (ValueError, KeyError, IndexError):
            raise bad_input(f"this value is not a valid {kind}", place, "quote it if it is text") from None
        if kind == "int":
            return TypedInt.of(value, text)
        return TypedFloat.of(value, text) if kind == "float" else value

    def mapping(self, place: Place, depth: int, unsafe: bool, may_run_on: bool) -> PlacedDict:
        own, merged = PlacedDict(place), PlacedDict(place)
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key, where = self.value(event, depth, unsafe), self.place(event)
            value = self.value(next(self.events), depth, unsafe, under=key if isinstance(key, str) else None)
            if may_run_on and value is None and isinstance(key, str) and not getattr(event, "style", None):
                _check_colon(key, where)
            if key is _MERGE:
                for source in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(source, PlacedDict):
                        raise bad_input("`<<` merges mappings only", where, "write `<<: *anchor`")
                    merged.absorb(source)
                continue
            self.check_key(key, own, where)
            own.put(key, value, where)
        if not merged:
            return own
        merged.absorb(own)
        return merged

    def check_key(self, key: Any, mapping: PlacedDict, place: Place) -> None:
        if isinstance(key, dict | list | Vault):
            hint = 'quote a value that starts with a template: "{{ name }}"'
            raise bad_input("a key here is not plain text", place, hint)
        if key in mapping:
            cites = (Citation(mapping.places[key], "first here"), Citation(place, "again here"))
            hint = "merge the two; YAML would silently drop the first"
            raise InputError(Problem(f"`{key}` is given twice", cites, hint=hint))
        if isinstance(key, str) and key and (is_blank_or_colon(key[0]) or is_blank_or_colon(key[-1])):
            raise bad_input("the key on this line has a stray character", place, lookalike_hint(key))


def _check_colon(key: str, place: Place) -> None:
    """In `{cuda:11.8}`, YAML sees one key with no value."""
    for index, character in enumerate(key):
        if character == ":" or is_blank_or_colon(character):
            hint = lookalike_hint(key[index : index + 2]) or "put a space after the colon"
            raise bad_input(f"YAML reads `{key[:index]}` and its value as one name, with no value", place, hint)


def _syntax_hint(lines: list[str]) -> str:
    text = "\n".join(line.split(" #")[0] for line in lines if not line.lstrip().startswith("#"))
    if "```" in text:
        return "remove the ``` lines that came with the pasted text"
    if re.search(r"(?m)^ *\t", text):
        return "indent with spaces, not tabs"
    if re.search(r"(?m)[:-] +\{\{", text):
        return 'quote a value that starts with a template: "{{ name }}"'
    return lookalike_hint(text) or "check the indentation, and that each `:` has a space after it"


def parse_yaml(text: str, name: str) -> Any:
    try:
        _check_length(text, name)
        return _Builder(text, name).document()
    except yaml.MarkedYAMLError as error:
        lines = text.split("\n")
        marks = sorted({mark.line for mark in (error.context_mark, error.problem_mark) if mark})
        cites = tuple(Citation(Place(name, min(line + 1, len(lines)))) for line in marks)
        if "nesting depth" in str(error.problem):  # libyaml's own, higher limit, met while it looks ahead
            raise _too_deep(cites[-1].place) from None
        nearby = [line for mark in marks for line in lines[max(mark - 1, 0) : mark + 1]]
        message = " ".join(filter(None, ["YAML syntax:", error.problem, error.context]))
        raise InputError(Problem(message, cites, hint=_syntax_hint(nearby))) from None
    except yaml.YAMLError:
        control = yaml.reader.Reader.NON_PRINTABLE.search(text)
        place = Place(name, text.count("\n", 0, control.start()) + 1 if control else 0)
        raise bad_input("the file holds a control character", place, "delete it") from None


def load_yaml(path: Path, named_at: Place | None = None) -> Any:
    text = read_text(path, named_at)
    if text.startswith("$ANSIBLE_VAULT"):
        return Vault(text, Place(shown(path), 1))
    return parse_yaml(text, shown(path))


def expect_mapping(value: Any, what: str, place: Place) -> PlacedDict:
    if value is None:
        return PlacedDict(place)
    if isinstance(value, Vault):
        value.refuse()
    if not isinstance(value, PlacedDict):
        hint = lookalike_hint(value) if isinstance(value, str) else ""
        if isinstance(value, str) and re.match(r"\w+:\S", value):
            hint = hint or "put a space after the colon"
        raise bad_input(f"{what} must be a mapping", place, hint or "write `name: value` lines, with no `-`")
    return value
