"""cuDNN's headers and libraries, as archives and as packages."""

from ..sources import data, numbers, render
from . import libraries
from .archives import Link, Tree, tar, under
from .debs import Package

LIBRARIES = "usr/lib/x86_64-linux-gnu"


def number(version: str) -> int:
    major, minor, patch = numbers(version)[:3]
    return major * _major_weight(major) + minor * 100 + patch


def library(version: str) -> bytes:
    return libraries.stub(f"libcudnn.so.{numbers(version)[0]}", "cudnnGetVersion", number(version))


def archive(filename: str, version: str) -> bytes:
    shared = {**_runtime(version), **_development_links(version)}
    if filename.endswith(".tgz"):
        # Whoever copies these into a toolkit must make them readable, as the old guides say.
        files = {**under("cuda/include", _headers(version)), **under("cuda/lib64", shared)}
        return tar(files, file_mode=0o600)
    files = {**under("include", _headers(version)), **under("lib", shared), "LICENSE": "A stand-in.\n"}
    return tar(under(filename.removesuffix(".tar.xz"), files), "xz")


def packages(version: str) -> list[Package]:
    make = _packages_8 if numbers(version)[0] == 8 else _packages_9
    return [package for cuda in data("nvidia")["cudnn"]["debs"][version] for package in make(version, cuda)]


def _packages_8(cudnn: str, cuda: str) -> list[Package]:
    version = f"{cudnn}-1+cuda{cuda}"
    development = {**_installed_headers(cudnn), **under(LIBRARIES, _development_links(cudnn))}
    return [
        Package("libcudnn8", version, files=under(LIBRARIES, _runtime(cudnn))),
        Package("libcudnn8-dev", version, [f"libcudnn8 (= {version})"], development, excludes=["libcudnn-dev"]),
    ]


def _packages_9(cudnn: str, cuda: str) -> list[Package]:
    version = f"{cudnn}-1"
    runtime, headers, dev = (f"libcudnn9{part}-cuda-{cuda}" for part in ("", "-headers", "-dev"))
    needs = [f"{runtime} (= {version})", f"{headers} (= {version})"]
    return [
        Package(runtime, version, files=under(LIBRARIES, _runtime(cudnn)), excludes=["libcudnn9"]),
        Package(
            headers,
            version,
            files=_installed_headers(cudnn),
            excludes=["libcudnn9-headers"],
            conflicts=["libcudnn8-dev"],
            replaces=["libcudnn8-dev"],
        ),
        Package(dev, version, needs, under(LIBRARIES, _development_links(cudnn)), excludes=["libcudnn-dev"]),
        Package(f"cudnn9-cuda-{cuda}", version, [f"{dev} (= {version})"]),
    ]


def _major_weight(major: int) -> int:
    return 10000 if major >= 9 else 1000


def _names(major: int) -> list[str]:
    return ["libcudnn", *(f"libcudnn_{part}" for part in data("nvidia")["cudnn"]["parts"][major])]


def _runtime(version: str) -> Tree:
    major, three_parts = numbers(version)[0], ".".join(version.split(".")[:3])
    files: Tree = {}
    for name in _names(major):
        body = library(version) if name == "libcudnn" else None
        files |= libraries.with_link(f"{name}.so.{major}", three_parts, body)
    return files


def _development_links(version: str) -> Tree:
    major = numbers(version)[0]
    links: Tree = {f"{name}.so": Link(f"{name}.so.{major}") for name in _names(major)}
    return {**links, "libcudnn_static.a": "!<arch>\n"}


def _headers(version: str) -> Tree:
    major, minor, patch = numbers(version)[:3]
    text = render("packages/cudnn_version.h", major=major, minor=minor, patch=patch, weight=_major_weight(major))
    if major < 8:
        return {"cudnn.h": text}
    return {"cudnn.h": '#include "cudnn_version.h"\n', "cudnn_version.h": text, "cudnn_backend.h": "\n"}


def _installed_headers(version: str) -> Tree:
    files: Tree = {}
    for name, text in _headers(version).items():
        versioned = f"x86_64-linux-gnu/{name.removesuffix('.h')}_v{numbers(version)[0]}.h"
        files |= {versioned: text, name: Link(versioned)}
    return under("usr/include", files)
