"""The conda installers."""

import hashlib
from pathlib import Path

from ..cache import cached
from ..sources import data, render, write
from . import conda_prefixes

SOURCES = ["content/conda_installers.py", "data/installers.yaml", "standins/installer/*"]


def build() -> Path:
    payload = conda_prefixes.conda_payload()
    return cached("conda-installers", lambda folder: _build(folder, payload.read_bytes()), SOURCES, payload)


def _build(folder: Path, payload: bytes) -> None:
    rows: dict[Path, str] = {}
    for location, facts in data("installers").items():
        path = folder / location
        product = path.name.partition("-")[0]
        channel = "conda-forge" if product == "Miniforge3" else "defaults"
        values = {"product": product, "file": path.name, "channel": channel, "glibc": facts["glibc"]}
        values["version"] = facts.get("version") or path.name.removeprefix(f"{product}-").partition("-Linux")[0]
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
