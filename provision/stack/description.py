"""A live host's driver, toolkits, conda and mirrors as inventory variables."""

import posixpath
import re
from collections.abc import Collection, Iterable
from typing import Any

from provision.model.facts import Conda, Facts
from provision.model.secrets import without_credentials
from provision.model.settings import UNMANAGED, CudnnWish, MirrorWish
from provision.model.versions import cut, major
from provision.stack.conda_homes import FOLDERS, LOCAL_DISK
from provision.stack.cudnn import fits_toolkit, installed_cudnn
from provision.stack.drivers import OPEN_BY_DEFAULT
from provision.stack.sources import carried_by
from provision.stack.tables import BUILT_IN, Tables

Variables = dict[str, Any]


def short(long_form: Variables, key: str) -> Any:
    given = {name: value for name, value in long_form.items() if value}
    return given[key] if list(given) == [key] else given


def describe_driver(facts: Facts, notes: list[str]) -> Variables:
    if not (driver := facts.driver):
        return {}
    if not facts.gpus:
        notes.append(f"driver {driver.version} is installed and no card is on the bus, so the host has `gpu: none`")
        return {"gpu": "none"}
    if driver.source not in ("nvidia", "distro"):
        notes.append(f"driver {driver.version} did not come from apt; a rebuild gets its branch's packages")
    usual = "open" if major(driver.version) >= OPEN_BY_DEFAULT else "proprietary"
    source, modules = driver.source == "distro" and "distro", driver.modules != usual and driver.modules
    if driver.version == "0":  # a runfile's, and not loaded
        return {"driver": UNMANAGED}
    return {"driver": short({"version": cut(driver.version, 1), "source": source, "modules": modules}, "version")}


def _cudnn(facts: Facts, tables: Tables, cuda: str, notes: list[str]) -> Any:
    method, version = next(iter(installed_cudnn(facts, cuda).items()), (None, ""))
    if method == "archive" and not fits_toolkit(tables, CudnnWish(version), cuda):
        notes.append(
            f"cuDNN {version} in CUDA {cuda} has no known address; give its file with `cudnn: {{archive: ...}}`"
        )
        return UNMANAGED
    return {"version": cut(version, 3), "method": method} if method else UNMANAGED


def describe_toolkits(facts: Facts, tables: Tables, by_hand: Collection[str], notes: list[str]) -> Variables:
    """`by_hand` are the packages that someone asked apt for."""
    toolkits = []
    for version in facts.toolkit_versions:
        suffix = "-" + version.replace(".", "-")
        own = [
            name
            for name in facts.packages
            if name.endswith(suffix) and not re.match("cuda-(repo|runtime|demo|\\d)", name)
        ]
        parts = [name for name in own if name in by_hand] or own
        components = (
            [] if f"cuda-toolkit{suffix}" in own else [x.removesuffix(suffix).removeprefix("cuda-") for x in parts]
        )
        if not own:
            notes.append(f"CUDA {version} did not come from apt; a rebuild gets NVIDIA's packages of it")
        is_local = any(name.startswith("cuda-repo-") and f"{suffix}-local" in name for name in facts.packages)
        is_local = is_local and "local_installer" in (tables.toolkit(version) or {})
        entry = {"version": version, "local_repo": is_local, "components": components}
        toolkits.append(
            {key: value for key, value in entry.items() if value} | {"cudnn": _cudnn(facts, tables, version, notes)}
        )
    if "nvidia-cuda-toolkit" in facts.packages:
        notes.append("Ubuntu's own nvidia-cuda-toolkit is not recorded")
    if len(toolkits) == 1:
        cudnn = toolkits[0].pop("cudnn")
        return {"cuda": short(toolkits[0], "version"), "cudnn": cudnn}
    return {"cuda": toolkits or UNMANAGED} if toolkits or facts.gpus else {}


def describe_conda(conda: Conda, home: str, is_alone: bool) -> Variables:
    """`is_alone` if one account uses it."""
    folder, parent = posixpath.basename(conda.prefix), posixpath.dirname(conda.prefix)
    distribution = next((name for name in FOLDERS if name in folder.lower()), "miniforge")
    if folder == FOLDERS[distribution] and (parent == home or parent.startswith(LOCAL_DISK)):
        return {} if distribution == "miniforge" or not is_alone else {"conda": distribution}
    prefix = "~" + conda.prefix.removeprefix(home) if conda.prefix.startswith(home + "/") else conda.prefix
    is_own = conda.envs_folder.startswith(conda.prefix) and (is_alone or prefix.startswith("~"))
    return {"conda": {"distribution": distribution if is_own else UNMANAGED, "prefix": prefix}}


def describe_mirror(facts: Facts, pip_index: str | None, channels: dict[str, str], notes: list[str]) -> Variables:
    """`channels` are the addresses that the envs' packages came from, by name, where those are not official."""
    official = BUILT_IN.get("sources", "official")

    def first(urls: Iterable[str]) -> str | None:
        return next(iter(urls), None)

    found = {
        "apt": first(
            url for url in facts.apt_sources if re.search(r"(?<!ubuntu\.com)/ubuntu$", url) and _is_archive(url)
        ),
        "nvidia": first(url.partition("/compute/")[0] for url in facts.apt_sources if "/compute/cuda/repos/" in url),
        "pypi": pip_index and pip_index.rstrip("/"),
    }
    urls = {
        key: url for key, url in found.items() if url and url.partition("//")[2] != official[key].partition("//")[2]
    }
    for key, url in urls.items():
        urls[key] = without_credentials(url)
        notes += [f"the credentials in {urls[key]} are left out"] * (urls[key] != url)
    for name in BUILT_IN.get("sources", "mirrors"):
        preset = carried_by(MirrorWish(name), facts.arch)
        if (
            urls.keys() >= {"apt", "pypi"}
            and urls.items() <= preset.items()
            and channels.items() <= preset.get("channels", {}).items()
        ):
            return {"mirror": name}
    return {"mirror": urls | {"channels": channels} if channels else urls} if urls or channels else {}


def _is_archive(url: str) -> bool:
    """Other publishers' repositories end in /ubuntu too."""
    return url.count("/") == 3 and bool(re.search(r"mirror|\.edu|\.ac\.|//ftp", url))
