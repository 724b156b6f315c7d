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
from provision.stack.frameworks.registry import framework_packages
from tests.sandbox.content.conda_prefixes import conda_payload

ASK_CONDA = """
import json, sys
from conda.models.match_spec import MatchSpec
def met(spec, version, build):
    return MatchSpec(spec).match({"name": "a", "version": version, "build": build, "build_number": 0})
print(json.dumps([met(*case) for case in json.load(sys.stdin)]))
"""
# What may follow the numbers of a version. The repeats make a plain one more likely.
ENDINGS = ["", "", "", "", "a", "c", "w", "rc1", ".post0", "post1", ".dev0", "_1", "+cu118"]
SERIES_THAT_ENDS_IN_ZERO = re.compile(r"\.0(\.?\*|\[|$)")


@pytest.fixture(scope="module")
def conda_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conda")
    subprocess.run(["tar", "-x", "--zstd", "-f", conda_payload(), "-C", folder], check=True)
    return folder / "bin/python"


def some_version(chance, endings=ENDINGS):
    numbers = [chance.choice(["0", "1", "1", "2", "10"]) for _ in range(chance.randint(1, 3))]
    epoch = chance.choice(["", "", "", "", "", "", "", "1!"])
    return epoch + ".".join(numbers) + chance.choice(endings)


def some_spec(chance):
    def clause():
        return chance.choice(["<", "<=", ">", ">=", "!=", "=="]) + some_version(chance)

    series = some_version(chance, endings=[""])
    build = chance.choice(["py_0", "*cu*", "*"])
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

    differing = []
    for (spec, version, build), answer in zip(cases, answers, strict=True):
        if CondaSpec.parse(spec).met_by({"a": (version, build)}) != answer:
            differing.append((spec, version))
    # One difference is py-rattler's own: it takes 1.0.* to admit 1rc1, where conda wants the zero to be written.
    assert len(differing) < 40
    for spec, version in differing:
        assert SERIES_THAT_ENDS_IN_ZERO.search(spec), (spec, version)
        assert re.search("[a-z]", version), (spec, version)


@pytest.mark.parametrize(
    "text",
    ["pip install torch", "a b", "a>=1 <2", "a=1=b=c", "a=1.*.3", "a # note", "a:b", "-c::a", "a[subdir=linux-64]"],
)
def test_what_py_rattler_might_take_for_a_spec_is_refused(text):
    with pytest.raises(ValueError, match="not a conda package spec"):
        CondaSpec.parse(text)


@pytest.mark.parametrize("channel", ["defaults", "conda-forge/linux-64", "https://repo.anaconda.com/pkgs/r"])
def test_a_channel_stays_as_it_was_written(channel):
    assert CondaSpec.parse(f"{channel}::a>=1").channel == channel
    assert CondaSpec.parse(f"a[version='>=1',channel='{channel}']").channel == channel


@pytest.mark.parametrize(
    ("spec", "bare"),
    [
        ("six=1.16.0=py_0", "six=1.16.0"),
        ("six 1.16.0 py_0", "six 1.16.0"),
        ("a::six>=1,<2", "a::six>=1,<2"),
        ("pytorch=*=*cuda*", "pytorch=*"),
        ("ca-certificates=2023.01.10=h06a4308_0", "ca-certificates=2023.01.10"),
        ("pytorch[version='>=2',build=*cuda*]", "pytorch>=2"),
        ("x264=1!164.3095=h166bdaf_2", "x264=1!164.3095"),
    ],
)
def test_a_conda_spec_without_its_build(spec, bare):
    assert CondaSpec.parse(spec).without_build() == bare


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
    assert spec.other_channel_in(env, framework_packages()) == other
    assert spec.met_in(env, framework_packages()) == (other is None)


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
        "import sys\n"
        "from provision.model.conda_spec import CondaSpec\n"
        "assert CondaSpec.parse('python=3.12').met_by({'python': ('3.12.4', '')})\n"
        "assert CondaSpec.parse('pip').met_by({'pip': ('25.1', '')})\n"
        "assert 'rattler' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
