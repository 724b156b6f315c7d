"""Turns the YAML parser's errors into ours, with a hint about what the user probably did."""

import re

import yaml

from provision.inventory.lookalikes import lookalike_hint
from provision.inventory.size_limits import nested_too_deeply
from provision.model.errors import Citation, InputError, Place, Problem, bad_input

QUOTE_THE_TEMPLATE = 'quote a value that starts with a template: "{{ name }}"'
_TAB_IN_INDENTATION = re.compile(r"(?m)^ *\t")
_UNQUOTED_TEMPLATE = re.compile(r"[:-] +\{\{")
_UNCLOSED = "a quote or bracket that is not closed, or a `:` with no space after it"


def _code_near(lines: list[str], indexes: list[int]) -> str:
    """Return these lines and the one before each, without their comments."""
    code = []
    for index in indexes:
        for line in lines[max(index - 1, 0) : index + 1]:
            if not line.lstrip().startswith("#"):
                code.append(line.split(" #")[0])
    return "\n".join(code)


def _hint_from_code(code: str) -> str:
    """Return a hint about a well-known mistake in the code, or "" if it shows none."""
    if "```" in code:
        return "remove the ``` lines that came with the pasted text"
    if _TAB_IN_INDENTATION.search(code):
        return "indent with spaces, not tabs"
    if _UNQUOTED_TEMPLATE.search(code):
        return QUOTE_THE_TEMPLATE
    return lookalike_hint(code)


def _is_at_the_end(error: yaml.MarkedYAMLError, lines: list[str]) -> bool:
    """Return whether the parser ran out of text: nothing but blanks follows the place of the error."""
    mark = error.problem_mark
    if mark is None:
        return False
    rest = "\n".join(lines[mark.line :])[mark.column :]
    return not rest.strip()


def _general_hint(error: yaml.MarkedYAMLError, lines: list[str], is_file: bool) -> str:
    if not _is_at_the_end(error, lines):
        return "check the indentation, and that each `:` has a space after it"
    if is_file:
        return f"the file seems to be cut off; restore a complete copy. If it is complete, look for {_UNCLOSED}"
    return f"look for {_UNCLOSED}"


def syntax_error(error: yaml.MarkedYAMLError, text: str, name: str, is_file: bool) -> InputError:
    """Return an error that cites the line where the parser stopped, and the one where that construct began."""
    lines = text.split("\n")
    indexes = sorted({mark.line for mark in (error.context_mark, error.problem_mark) if mark})
    # At the end of the text, the parser may count one line more than there is.
    numbers = sorted({min(index + 1, len(lines)) for index in indexes})
    if "nesting depth" in str(error.problem):  # libyaml's own, higher limit, met while it looks ahead
        return nested_too_deeply(Place(name, numbers[-1]))
    message = " ".join(part for part in ("YAML syntax:", error.problem, error.context) if part)
    cites = tuple(Citation(Place(name, number)) for number in numbers)
    hint = _hint_from_code(_code_near(lines, indexes)) or _general_hint(error, lines, is_file)
    return InputError(Problem(message, cites, hint=hint))


def control_character_error(text: str, name: str) -> InputError:
    """Return the error for a character that YAML forbids. The parser itself does not give the line."""
    place = Place(name)
    if character := yaml.reader.Reader.NON_PRINTABLE.search(text):
        place = Place(name, text.count("\n", 0, character.start()) + 1)
    return bad_input("the file holds a control character", place, "delete it")
