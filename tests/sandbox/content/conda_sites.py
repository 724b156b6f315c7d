"""The conda installers, and the channels that are not relayed."""

import hashlib
import json
from pathlib import Path
from typing import Any

from ..cache import cached
from ..sources import data, render, write
from . import conda_prefixes
from .archives import tar

EMPTY_CHANNELS = ("repo.anaconda.com/pkgs/main", "repo.anaconda.com/pkgs/r")
SOURCES = ["content/conda_sites.py", "content/archives.py", "data/installers.yaml", "standins/installer/*"]


def build() -> Path:
    payload = conda_prefixes.conda_payload()
    return cached("conda-sites", lambda folder: _build(folder, payload.read_bytes()), SOURCES, payload)


def _build(folder: Path, payload: bytes) -> None:
    rows: dict[Path, str] = {}
    for location, facts in data("installers").items():
        path = folder / location
        product = path.name.partition("-")[0]
        channel = "conda-forge" if product == "Miniforge3" else "defaults"
        values = {"product": product, "file": path.name, "channel": channel, "glibc": facts["glibc"]}
        installer = render("installer/header.sh", **values).encode() + payload
        write(path, installer)
        sha256 = hashlib.sha256(installer).hexdigest()
        if product == "Miniforge3":
            write(path.with_name(f"{path.name}.sha256"), f"{sha256}  ./{path.name}\n")
        else:
            row = render("installer/index-row.html", file=path.name, size=len(installer) >> 20, sha256=sha256)
            rows[path.parent] = rows.get(path.parent, "") + row
    for parent, text in rows.items():
        write(parent / "index.html", render("installer/index.html", rows=text))
    for channel in EMPTY_CHANNELS:
        _channel(folder / channel, [])
    _channel(folder / "conda.anaconda.org/pytorch", [("cpuonly", "2.0"), ("pytorch-mutex", "1.0")])


def _channel(folder: Path, empty_packages: list[tuple[str, str]]) -> None:
    records: dict[str, Any] = {}
    for name, version in empty_packages:
        index = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": []}
        index |= {"noarch": "generic", "subdir": "noarch"}
        paths = json.dumps({"paths": [], "paths_version": 1})
        package = tar({"info/index.json": json.dumps(index), "info/files": "", "info/paths.json": paths}, "bz2")
        filename = f"{name}-{version}-0.tar.bz2"
        write(folder / "noarch" / filename, package)
        hashes = {"md5": hashlib.md5(package).hexdigest(), "sha256": hashlib.sha256(package).hexdigest()}
        records[filename] = {**index, **hashes, "size": len(package)}
    for subdir, packages in (("noarch", records), ("linux-64", {})):
        repodata = {"info": {"subdir": subdir}, "packages": packages, "packages.conda": {}}
        write(folder / subdir / "repodata.json", json.dumps(repodata))
