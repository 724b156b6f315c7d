"""Reads the `extra_opts` of an `unarchive` task."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

_STRIP = re.compile(r"--strip(?:-components)?[= ](\d+)")
_EXCLUDE = re.compile(r"--exclude[= ](.+)")
_TAKE_A_VALUE = ("--strip", "--strip-components", "--exclude")
# These only change what tar prints, or ask for what is done anyway.
_WITHOUT_EFFECT = ("", "-v", "--verbose", "--show-stored-names", "--overwrite", "-z", "--gzip", "--gunzip")


@dataclass
class TarOptions:
    levels_to_strip: int = 0
    excluded: list[str] = field(default_factory=list)
    keeps_owners: bool = True
    drops_folders: bool = False  # unzip's -j
    unknown: list[str] = field(default_factory=list)


def parse_tar_options(words: Sequence[str]) -> TarOptions:
    options = TarOptions()
    remaining = iter(words)
    for word in remaining:
        if word in _TAKE_A_VALUE:
            word = f"{word}={next(remaining, '')}"
        if strip := _STRIP.fullmatch(word):
            options.levels_to_strip = int(strip[1])
        elif exclude := _EXCLUDE.fullmatch(word):
            options.excluded.append(exclude[1])
        elif word == "--no-same-owner":
            options.keeps_owners = False
        elif word == "-j":
            options.drops_folders = True
        elif word not in _WITHOUT_EFFECT:
            options.unknown.append(word)
    return options
