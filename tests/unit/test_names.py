"""What cards' and wheels' names mean."""

import pytest
from packaging.requirements import Requirement

from provision.model.errors import Place
from provision.model.facts import Gpu, InstalledEnv
from provision.resources.pip.causes import cause, downloads_on
from provision.stack.nvidia.card_names import find_gpu
from provision.stack.nvidia.cards import identify
from provision.stack.tables import BUILT_IN


def capability_of(name):
    return identify(BUILT_IN, find_gpu(BUILT_IN, name, Place("--gpu"))).capability


@pytest.mark.parametrize(
    ("capability", "names"),
    [
        ("3.7", ["K80", "tesla k80", "102d"]),
        (
            "6.1",
            ["1080ti", "GTX 1080 Ti", "gtx-1080-ti", "NVIDIA GeForce GTX 1080Ti", "10de:1b06", "0x1B06", "TitanXp"],
        ),
        ("7.0", ["V100", "Tesla V100-SXM2-32GB", "titan v"]),
        ("7.5", ["T4", "2080 ti", "rtx 2070 super", "Titan RTX", "Quadro RTX 6000"]),
        ("8.0", ["A100", "a100-80gb", "NVIDIA A100-SXM4-80GB", "A800"]),
        ("8.6", ["sm_86", "sm86", "8.6", "3090", "a6000", "A10", "RTX 3060 Laptop GPU"]),
        ("8.9", ["rtx4090", "4070 Ti Super", "L40S", "L4", "RTX 6000 Ada", "2684"]),
        ("9.0", ["H100", "h200", "GH200", "sm_90a"]),
        ("10.0", ["B200"]),
        ("12.0", ["5090", "RTX PRO 6000", "sm_120"]),
    ],
)
def test_card_names(capability, names):
    found = {name: capability_of(name) for name in names}
    assert found == dict.fromkeys(names, capability)


def test_every_card_is_found_by_its_own_name():
    capabilities = {}
    for product in BUILT_IN.get("gpus", "products"):
        capabilities.setdefault(product["name"], set()).add(identify(BUILT_IN, Gpu("", product["id"])).capability)
    for name, known in capabilities.items():
        assert capability_of(name) in known, name


PAGE = """
<a href="a-1.0-cp36-cp36m-manylinux1_x86_64.whl#sha256=00">x</a>
<a href="a-2.0-cp36-cp36m-manylinux2014_x86_64.whl">x</a>
<a href="a-3.0-cp36-abi3-manylinux_2_28_x86_64.whl">x</a>
<a href="a-4.0-cp36-cp36m-win_amd64.whl">x</a>
<a data-requires-python="&gt;=3.9" href='/p/a-5.0.tar.gz'>x</a>
"""


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("a==1.0", None),
        ("a==2.0", "it needs pip 19.3 or later, and the env has 18.1"),
        ("a==3.0", "it needs glibc 2.28, and the host has 2.23"),
        ("a==4.0", "it has no build for Linux on x86_64"),
        ("a==5.0", "it is for Python 3.9 to 3.15, and the env has 3.6.15, for which there are 1.0, 2.0, 3.0, 4.0"),
        ("a>5", "there is no such version; for this Python there are 1.0, 2.0, 3.0, 4.0"),
    ],
)
def test_why_no_distribution_matches(spec, expected):
    env = InstalledEnv("3.6.15", {}, {"pip": "18.1"})
    assert cause(Requirement(spec), downloads_on(PAGE), env, "2.23") == expected
