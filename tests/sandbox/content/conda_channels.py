"""The conda channels: stand-in packages, listed beside real ones whose files are relayed."""

import json
from pathlib import Path
from typing import Any

from ..cache import cached
from ..sources import data, write
from . import conda_index, conda_packages

SOURCES = ["content/*.py", "data/conda.yaml", "data/nvidia.yaml", "standins/frameworks/*", "standins/libraries/stub.c"]


def build() -> Path:
    catalogue = data("conda")
    names = sorted({name for names in catalogue["real"].values() for name in names})
    excerpt = conda_index.excerpt(names, catalogue["builds"])
    return cached("conda-channels", lambda root: _build(root, json.loads(excerpt.read_text())), SOURCES, excerpt)


def _build(root: Path, index: conda_index.Index) -> None:
    catalogue = data("conda")
    for channel, rows in catalogue["channels"].items():
        replaced = {row["name"] for row in rows} - set(catalogue["builds"])
        real = conda_index.closure(index, catalogue["real"].get(channel, ()), without=replaced)
        records = {path: record for name in sorted(real) for path, record in real[name].items()}
        for row in rows:
            for record, archive in conda_packages.packages(row):
                path = "{subdir}/{name}-{version}-{build}.tar.bz2".format(**record)
                write(root / channel / path, archive)
                records[path] = record
        _write_repodata(root / channel, records)


def _write_repodata(channel: Path, records: dict[str, Any]) -> None:
    for subdir in conda_index.SUBDIRS:
        repodata: dict[str, Any] = {"info": {"subdir": subdir}, "packages": {}, "packages.conda": {}}
        for path, record in records.items():
            folder, filename = path.split("/")
            if folder == subdir:
                repodata["packages.conda" if filename.endswith(".conda") else "packages"][filename] = record
        write(channel / subdir / "repodata.json", json.dumps(repodata))
