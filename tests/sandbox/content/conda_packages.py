"""Stand-in conda packages, from the rows of data/conda.yaml."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from ..sources import numbers
from . import cudnn, frameworks, libraries, toolkit_packages
from .archives import tar
from .frameworks import Files

Record = dict[str, Any]
RECORD_FIELDS = ("name", "version", "build_number", "constrains", "track_features", "noarch")
# From site-packages/NAME/lib. conda sets RPATH, which outranks LD_LIBRARY_PATH.
ENV_LIBRARIES = "$ORIGIN/../../../.."


def packages(row: dict[str, Any]) -> Iterator[tuple[Record, bytes]]:
    """Each package's record for the index, and its .tar.bz2 file."""
    for python in row.get("python", [""]):
        record = {"build_number": 0, **{field: row[field] for field in RECORD_FIELDS if field in row}}
        record["build"] = row["build"].format(python=python, py=python.replace(".", ""))
        record["subdir"] = "noarch" if "noarch" in row else "linux-64"
        record["depends"] = [*row.get("depends", ()), *([f"python {python}.*"] if python else [])]
        site_packages = f"lib/python{python}/site-packages" if python else "site-packages"
        files: Files = {f"lib/{soname}": library for soname, library in _libraries(row).items()}
        files |= {f"{site_packages}/{name}": content for name, content in _python_files(row, python).items()}
        archive = _archive(record, files)
        hashes = {"md5": hashlib.md5(archive).hexdigest(), "sha256": hashlib.sha256(archive).hexdigest()}
        yield {**record, **hashes, "size": len(archive)}, archive


def _libraries(row: dict[str, Any]) -> dict[str, bytes]:
    if "toolkit" in row:
        names = ("cudart", *toolkit_packages.MATH_LIBRARIES)
        sonames = [toolkit_packages.soname_of(name, numbers(row["toolkit"])) for name in names]
        return {soname: libraries.stub(soname) for soname in sonames}
    if "cudnn" in row:
        return {f"libcudnn.so.{numbers(row['cudnn'])[0]}": cudnn.library(row["cudnn"])}
    return {soname: libraries.stub(soname, function) for soname, function in row.get("libraries", {}).items()}


def _python_files(row: dict[str, Any], python: str) -> Files:
    if "caffe" in row:
        return frameworks.package("caffe", "caffe", row["caffe"], _kernels(row["caffe"]))
    if "torch" in row:
        name, build = "torch", {"version": row["version"], **row["torch"]}
        files = frameworks.package(name, build.get("source", name), build, _kernels(build))
    elif "companion" in row:
        name = row["name"]
        files = frameworks.torch_companion(name, row["version"], row["companion"])
    else:
        return {}
    egg_info = f"{name}-{row['version']}-py{python or '3.6'}.egg-info"
    return files | {f"{egg_info}/PKG-INFO": f"Metadata-Version: 1.1\nName: {name}\nVersion: {row['version']}\n"}


def _kernels(build: dict[str, Any]) -> bytes | None:
    needs = tuple(build.get("needs", ()))
    if not needs:
        return None
    linked_in = "cudnn" in build and not any(name.startswith("libcudnn") for name in needs)
    number = cudnn.number(build["cudnn"]) if linked_in else 0
    return libraries.stub_needing("libkernels.so", needs, rpath=ENV_LIBRARIES, cudnn=number, symbol=build.get("symbol"))


def _archive(record: Record, files: Files) -> bytes:
    bodies = {name: content.encode() if isinstance(content, str) else content for name, content in files.items()}
    paths = [
        {"_path": name, "path_type": "hardlink", "sha256": hashlib.sha256(body).hexdigest(), "size_in_bytes": len(body)}
        for name, body in bodies.items()
    ]
    info = {
        "info/index.json": json.dumps(record),
        "info/files": "".join(f"{name}\n" for name in files),
        "info/paths.json": json.dumps({"paths": paths, "paths_version": 1}),
    }
    if record.get("noarch") == "python":
        info["info/link.json"] = json.dumps({"noarch": {"type": "python"}, "package_metadata_version": 1})
    return tar({**info, **bodies}, "bz2")
