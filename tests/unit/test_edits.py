"""Edits to modes, YAML, INI files, archives and shell start-up files, on plain values."""

import configparser
import io
import random
import subprocess
import tarfile

import pytest
import yaml

from provision.remote.archives import unpack
from provision.remote.wire import Failure
from provision.resources.files.config_edits import merge_ini, merge_yaml
from provision.resources.modes import apply_mode
from provision.resources.nvidia.stale_exports_task import StaleExports


def test_symbolic_modes_agree_with_chmod(tmp_path):
    chance = random.Random(3)
    path = tmp_path / "file"
    path.touch()
    for _ in range(200):
        start = chance.randrange(0o1000)
        clauses = [
            chance.choice(["u", "g", "o", "a", "go", ""])
            + chance.choice("+-=")
            + chance.choice(["r", "rw", "x", "rX", "u", ""])
            for _ in range(chance.randint(1, 3))
        ]
        path.chmod(start)
        subprocess.run(["chmod", "--", ",".join(clauses), path], umask=0o022, stderr=subprocess.DEVNULL)
        assert apply_mode(",".join(clauses), start, False) == path.stat().st_mode & 0o7777, (oct(start), clauses)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# only a comment",
        "channels:\n  - bioconda  # for samtools\n\n# below\nssl_verify: false\n",
        "channels: [bioconda]\r\ncustom_channels:\r\n  lab: https://lab.test\r\n",
        "{channels: [bioconda], ssl_verify: false}",
        "---\nchannels: #!final\n- bioconda\n...\n",
        "channels:\n",
    ],
)
def test_a_yaml_merge_loses_nothing_and_settles(text):
    values = {"channels": ["conda-forge"], "custom_channels": {"pytorch": "https://mirror.test"}}
    before = yaml.safe_load(text) or {}
    merged = merge_yaml(text, values)
    assert yaml.safe_load(merged) == before | {
        "channels": [*(before.get("channels") or []), "conda-forge"],
        "custom_channels": before.get("custom_channels", {}) | values["custom_channels"],
    }
    assert [line for line in text.splitlines() if "#" in line and line[line.index("#") :] not in merged] == []
    assert merge_yaml(merged, values) == merged


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[install]\nuser = no",
        "# mine\n[global]\ntimeout = 60\n",
        "[global]\nindex_url=https://old.test\ntimeout = 60\n",
        "[global]\n  timeout = 60\n  index-url =\n      https://old.test\n",
        "[global]\r\nextra-index-url =\r\n  https://a.test\r\n  https://b.test\r\n",
    ],
)
def test_an_ini_merge_loses_nothing_and_settles(text):
    def read(content):
        parser = configparser.RawConfigParser()
        parser.read_file(io.StringIO(content, newline=None))
        options = {}
        for section in parser.sections():
            for key, value in parser[section].items():
                options[section, key.replace("_", "-")] = value
        return options

    values = {"global": {"index-url": "https://new.test"}}
    merged = merge_ini(text, values)
    assert read(merged) == read(text) | {("global", "index-url"): "https://new.test"}
    assert merge_ini(merged, values) == merged


@pytest.mark.parametrize("members", [[("../escaped", None)], [("link", ".."), ("link/escaped", None)]])
def test_an_archive_cannot_write_outside_its_folder(tmp_path, members):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for name, target in members:
            member = tarfile.TarInfo(name)
            if target:
                member.type = tarfile.SYMTYPE
                member.linkname = target
            archive.addfile(member)
    with pytest.raises(Failure, match="outside"):
        unpack(str(tmp_path / "a.tar"), str(tmp_path / "into"))
    assert not (tmp_path / "escaped").exists()


def test_a_setting_that_is_replaced_stays_as_a_comment():
    ini = merge_ini("[global]\nindex-url = https://own.test\n", {"global": {"index-url": "x"}})
    assert ini == "[global]\n# replaced by provision: index-url = https://own.test\nindex-url = x\n"
    condarc = merge_yaml("default_channels: [own]\n", {"default_channels": ["x"]}, ["default_channels"])
    assert condarc == "# replaced by provision: default_channels: [own]\ndefault_channels:\n- x\n"


OLD = "export CUDA_HOME=/usr/local/cuda-11.8\n"


@pytest.mark.parametrize(
    ("text", "disabled"),
    [
        (OLD, [0]),
        ("export PATH=/usr/local/cuda-11.8/bin${PATH:+:${PATH}}\n", [0]),
        ("export PATH=/usr/local/cuda-12.8/bin:$PATH\n", []),
        ("export PATH=/usr/local/cuda-11.8/bin:$JAVA_BIN:$PATH\n", []),
        ("export PATH=/usr/local/cuda-11.8/bin:$PATHS\n", []),
        ("export LD_LIBRARY_PATH=/usr/local/cuda-11.8/lib64:$MINE\n", []),
        (f"use() {{\n  if true; then {{\n  }}; fi\n  {OLD}}}\n{OLD}", [5]),
        (f"function use\n{{\n{OLD}}}\n{OLD}", [4]),
        (f"use() {{ true; }}\n{OLD}", [1]),
        (f"cat > x <<'END'\n{OLD}END\n{OLD}", [3]),
    ],
)
def test_only_plain_exports_of_another_toolkit_are_disabled(text, disabled):
    lines = StaleExports(origin=None, path="~/.bashrc", toolkit="12.8").edit(text).splitlines()
    assert [number for number, line in enumerate(lines) if "disabled by provision" in line] == disabled
