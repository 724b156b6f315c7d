"""Fitting sentences to a terminal."""

import random

import pytest
from rich.text import Text

from provision.cli.render.wrapping import fitted, sentence

ROW = sentence(["  ~ driver  "], "550 -> 580      ", aside="CUDA 13.0 needs 580 or later")


@pytest.mark.parametrize(
    ("line", "width", "expected"),
    [
        (ROW, 80, ["  ~ driver  550 -> 580        CUDA 13.0 needs 580 or later"]),
        (ROW, 50, ["  ~ driver  550 -> 580", "            CUDA 13.0 needs 580 or later"]),
        (ROW, 36, ["  ~ driver  550 -> 580", "            CUDA 13.0 needs 580 or", "            later"]),
        (ROW, 20, [ROW.plain]),
        (sentence(["! "], "see /a-long" + "/path" * 8), 30, ["! see", "  /a-long" + "/path" * 8]),
        (
            sentence(["! "], "to go on, run `provision lock --update`."),
            30,
            ["! to go on, run", "  `provision lock --update`."],
        ),
        (Text("+export PATH " * 9), 30, ["+export PATH " * 9]),
    ],
)
def test_a_sentence_is_wrapped_under_its_own_start(line, width, expected):
    assert [row.plain for row in fitted([line], width)] == expected


def random_words(draw):
    words = ["x" * draw.randrange(12) for _ in range(draw.randint(1, 30))]
    return " ".join(words)


def test_no_word_is_lost_or_cut():
    draw = random.Random(1)
    for _ in range(200):
        line = sentence(["  ok  "], "a" + random_words(draw), aside=random_words(draw))
        width = draw.randint(30, 100)
        rows = [row.plain for row in fitted([line], width)]
        assert " ".join(rows).split() == line.plain.split()
        assert max(map(len, rows)) <= width
