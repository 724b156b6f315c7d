"""Our reading of conda's specs against the real conda's, from the sandbox's cache."""

import json
import random
import re
import subprocess
import sys

import pytest

from provision.model.conda_in_pip import limits_for_pip
from provision.model.conda_spec import CondaSpec
from provision.model.facts import CondaRecord, InstalledEnv
from tests.sandbox.content.conda_prefixes import conda_payload

ASK_CONDA = """
import json, sys
from conda.models.match_spec import MatchSpec
def met(spec, version, build):
    return MatchSpec(spec).match({"name": "a", "version": version, "build": build, "build_number": 0})
print(json.dumps([met(*case) for case in json.load(sys.stdin)]))
"""
ENDINGS = ["", "", "", "", "a", "c", "w", "rc1", ".post0", "post1", ".dev0", "_1", "+cu118"]


@pytest.fixture(scope="module")
def conda_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conda")
    subprocess.run(["tar", "-x", "--zstd", "-f", conda_payload(), "-C", folder], check=True)
    return folder / "bin/python"


def some_version(chance, endings=ENDINGS):
    numbers = [chance.choice(["0", "1", "1", "2", "10"]) for _ in range(chance.randint(1, 3))]
    return chance.choice(["", "", "", "", "", "", "", "1!"]) + ".".join(numbers) + chance.choice(endings)


def some_spec(chance):
    def clause():
        return chance.choice(["<", "<=", ">", ">=", "!=", "=="]) + some_version(chance)

    series, build = some_version(chance, [""]), chance.choice(["py_0", "*cu*", "*"])
    return chance.choice(
        [
            f"a={series}",
            f"a={series}.*",
            f"a {series}*",
            f"a {some_version(chance)}",
            f"a={series}={build}",
            f"a={series}.*={build}",
            f"a {series} {build}",
            f"a={series}[build={build}]",
            f"a~={series}.1",
            f"a{chance.choice(['!=', '==', '>', '>=', '<'])}{series}.*",
            f"a{clause()}",
            f"a {clause()},{clause()}",
            f"a {clause()}|{series}.*",
            f"a[version='{clause()}']",
        ]
    )


def test_generated_specs_match_what_they_match_in_conda(conda_python):
    chance = random.Random(1)
    cases = [(some_spec(chance), some_version(chance), chance.choice(["py_0", "py_cu118"])) for _ in range(20000)]
    asked = subprocess.run([conda_python, "-c", ASK_CONDA], input=json.dumps(cases), capture_output=True, text=True)
    answers = json.loads(asked.stdout)
    assert 0.1 < sum(answers) / len(answers) < 0.9
    differing = [
        (spec, version, build, answer)
        for (spec, version, build), answer in zip(cases, answers, strict=True)
        if CondaSpec.parse(spec).met_by({"a": (version, build)}) != answer
    ]
    # One difference is py-rattler's own: it takes 1.0.* to admit 1rc1, where conda wants the zero to be written.
    assert [case for case in differing if not re.search(r"\.0(\.?\*|\[|$)", case[0])] == []
    assert all(re.search("[a-z]", version) for _, version, _, _ in differing) and len(differing) < 40


@pytest.mark.parametrize(
    ("spec", "version"),
    [("tzdata=2025", "2025c"), ("jpeg=9", "9e"), ("openssl=1.1.1", "1.1.1w"), ("python-dateutil>=2.9", "2.9.0.post0")],
)
def test_what_conda_installs_for_a_spec_meets_it(spec, version):
    parsed = CondaSpec.parse(spec)
    assert parsed.met_by({parsed.name: (version, "h1_0")})


@pytest.mark.parametrize(
    ("channel", "address", "other"),
    [
        ("conda-forge", "https://conda.anaconda.org/conda-forge", None),
        ("conda-forge/linux-64", "https://conda.anaconda.org/conda-forge", None),
        ("conda-forge/label/main", "https://conda.anaconda.org/t/TOKEN/conda-forge", None),
        ("https://mirror.test/anaconda/cloud/conda-forge/", "https://conda.anaconda.org/conda-forge", None),
        ("main", "https://mirror.test/anaconda/pkgs/main", None),
        ("bioconda", "https://mirror.test/any-name", None),
        ("bioconda", "https://mirror.test/conda-forge", "conda-forge"),
        ("conda-forge", "https://repo.anaconda.com/pkgs/main", "defaults"),
        ("nvidia/label/cuda-12.1.0", "https://conda.anaconda.org/nvidia", "nvidia"),
        ("defaults", "https://mirror.test/anaconda/cloud/pytorch", "pytorch"),
    ],
)
def test_a_package_from_another_channel_does_not_meet_a_spec(channel, address, other):
    records = {"a": CondaRecord(f"{address}/linux-64/a-1-0.conda")}
    env = InstalledEnv("3.12", {"a": ("1", "0")}, {}, conda_records=records)
    spec = CondaSpec.parse(f"{channel}::a")
    assert (spec.other_channel_in(env), spec.met_in(env)) == (other, other is None)


@pytest.mark.parametrize(
    ("conda", "pip", "limits"),
    [
        ("pyyaml=6.0", [], ["yaml-for-python==6.0.*"]),
        ("pyyaml=6.0.1=py312_0", [], ["yaml-for-python==6.0.1"]),
        ("pyyaml>=5,<7,!=6.0.0", [], ["yaml-for-python>=5,<7,!=6.0.0"]),
        ("pyyaml 5.*|6.*", [], ["yaml-for-python==6.*"]),
        ("pyyaml", [], []),
        ("pyyaml=6.0", ["Yaml_For_Python==7"], []),
        ("graphviz=2.40", [], []),
    ],
)
def test_condas_versions_limit_pip_only_in_the_python_packages_that_conda_installed(conda, pip, limits):
    records = {"pyyaml": CondaRecord("", {"yaml-for-python": "6.0.1"}), "graphviz": CondaRecord("")}
    env = InstalledEnv("3.12", {}, {"graphviz": "0.20"}, conda_records=records)
    assert list(map(str, limits_for_pip([conda], pip, env))) == limits


def test_an_env_with_only_a_python_does_not_import_the_matcher():
    code = (
        "import sys; from provision.model.conda_spec import CondaSpec\n"
        "assert CondaSpec.parse('python=3.12').met_by({'python': ('3.12.4', '')}) and 'rattler' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
