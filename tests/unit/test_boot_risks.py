"""What is said about the next boot."""

import pytest

from provision.engine.boot_risks import boot_links, how_to_make_room
from provision.model.facts import Kernel


@pytest.mark.parametrize(
    ("newest", "lacks", "expected"),
    [
        ("2", {}, []),
        ("3", {}, []),
        ("2", {"2": ("nvidia",)}, []),  # an earlier link of the chain reports this
        ("2", {"2": ("initramfs", "igc")}, [("broken", "kernel 2 has no initramfs in /boot")]),
        ("2", {"2": ("igc", "nvidia")}, [("broken", "kernel 2 boots next, and lacks the igc module")]),
        (
            "3",
            {"3": ("igc", "nvidia")},
            [("note", "kernel 3 lacks the igc module and the nvidia module, so 2 boots in its place")],
        ),
        (
            "3",
            {"3": ("initramfs",)},
            [
                ("broken", "kernel 3 has no initramfs in /boot"),
                ("note", "kernel 3 lacks an initramfs, so 2 boots in its place"),
            ],
        ),
    ],
)
def test_the_findings(newest, lacks, expected):
    kernel = Kernel(running="1", next="2", newest=newest, lacks=lacks)
    assert [(link.status, link.evidence) for link in boot_links(kernel)] == expected


@pytest.mark.parametrize(
    ("free", "installed", "words"),
    [
        (80_000_000, ("1", "2"), "run `sudo update-initramfs -c -k 2 && sudo update-grub`"),
        (20_000_000, ("1", "2"), "/boot has 20 MB free, and an initramfs takes 80 MB; look for large files"),
        (20_000_000, ("0", "1", "2"), "`sudo apt-get purge 'linux-*-0'`"),
    ],
)
def test_how_to_get_an_initramfs(free, installed, words):
    kernel = Kernel(running="1", next="1", newest="2", installed=installed, boot_free=free, initramfs_bytes=80_000_000)
    assert words in how_to_make_room(kernel)
