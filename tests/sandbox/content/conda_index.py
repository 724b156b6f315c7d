"""Real records out of conda-forge's index."""

import json
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from .. import relay
from ..cache import cached
from ..errors import SandboxError

SUBDIRS = ("linux-64", "noarch")
# By package name, then by SUBDIR/FILENAME.
Index = dict[str, dict[str, dict[str, Any]]]


def excerpt(names: list[str], builds: dict[str, str]) -> Path:
    """A JSON file of the Index of these packages and all that they depend on."""

    def fill(folder: Path) -> None:
        (folder / "index.json").write_text(json.dumps(closure(_whole(builds), names)))

    return cached("conda-forge", fill, ["content/conda_index.py"], names, builds) / "index.json"


def closure(index: Index, names: Iterable[str], without: Collection[str] = ()) -> Index:
    found: Index = {}
    wanted = set(names)
    while wanted:
        name = wanted.pop()
        if name in index and name not in found and name not in without:
            found[name] = index[name]
            specs = {spec for record in index[name].values() for spec in record.get("depends", ())}
            wanted.update(re.split(r"[ <>=!\[]", spec)[0] for spec in specs)
    return found


def _whole(builds: dict[str, str]) -> Index:
    index: Index = {}
    for subdir in SUBDIRS:
        url = f"https://conda.anaconda.org/conda-forge/{subdir}/repodata.json"
        try:
            repodata = json.loads(relay.fetch_index(url).read_bytes())
        except OSError as error:
            raise SandboxError(f"could not get {url}: {error}") from error
        for filename, record in (repodata["packages"] | repodata["packages.conda"]).items():
            if f"{record['version']} {record['build']}".startswith(builds.get(record["name"], "")):
                index.setdefault(record["name"], {})[f"{subdir}/{filename}"] = record
    return index
