"""The guess at what a misspelt name was meant to be."""

import pytest

from provision.model.errors import suggest

NAMES = ["apt", "copy", "creates", "dest", "file", "lineinfile", "mode", "name", "pytorch", "shell", "state", "when"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("fiel", "file"),
        ("flie", "file"),
        ("fil", "file"),
        ("files", "file"),
        ("FILE", "file"),
        ("nmae", "name"),
        ("dst", "dest"),
        ("shel", "shell"),
        ("cipy", "copy"),
        ("creat", "creates"),
        ("torch", "pytorch"),
        ("line_in_file", "lineinfile"),
    ],
)
def test_a_typo_gets_the_name_that_was_meant(typed, meant):
    assert suggest(typed, NAMES) == f"did you mean `{meant}`?"


@pytest.mark.parametrize("word", ["fail", "start", "meta", "user"])
def test_another_short_word_gets_the_list_of_names(word):
    assert suggest(word, NAMES) == "use one of: " + ", ".join(NAMES)
