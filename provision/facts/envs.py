"""Turns the agent's listings of Python environments into what they have installed."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from packaging.utils import canonicalize_name

from provision import remote
from provision.model.errors import HostError
from provision.model.facts import CondaRecord, InstalledEnv, MissingDependency
from provision.model.pip_spec import is_for_an_extra, origin
from provision.transport.session import AgentSession

# The version that a Python package gets when its metadata folder names none.
_NO_VERSION = "0"
_END_OF_CONDA_NAME = re.compile(r"[^\w.+-]")
# Matches the names in `# update specs: ['numpy=1.26', 'conda-forge::scipy']`.
_NAME_IN_CONDA_HISTORY = re.compile(r"""[\[ ]u?['"](?:[^'"]*::)?([\w.-]+)""")
# The frameworks bring these, though often through extras, which are not counted as dependencies.
_CUDA_WHEEL_PREFIXES = ("nvidia-", "jax-cuda")


def _name_and_version(metadata_folder: str) -> tuple[str, str]:
    """Return the canonical name and the version in a name such as `typing_extensions-4.1.dist-info`."""
    if metadata_folder.endswith(".egg-link"):
        return canonicalize_name(metadata_folder.removesuffix(".egg-link")), _NO_VERSION
    parts = metadata_folder.rpartition(".")[0].split("-")
    version = parts[1] if len(parts) > 1 else _NO_VERSION
    return canonicalize_name(parts[0]), version


def python_packages(metadata_folders: Iterable[str]) -> dict[str, str]:
    """Return each Python package's version, from the names of the packages' metadata folders."""
    return dict(_name_and_version(folder) for folder in metadata_folders)


def direct_url(record: dict[str, Any]) -> str:
    """Return the URL in a package's direct_url.json, spelled as a requirement would spell it."""
    url = record.get("url", "")
    vcs = record.get("vcs_info", {})
    if vcs:
        url = f"{vcs.get('vcs')}+{url}"
    if vcs.get("requested_revision"):
        url += f"@{vcs['requested_revision']}"
    if record.get("subdirectory"):
        url += f"#subdirectory={record['subdirectory']}"
    return origin(url)


def _conda_packages(record_files: Iterable[str]) -> dict[str, tuple[str, str]]:
    """Return each conda package's version and build, from names such as `numpy-1.26.4-py312_0.json`."""
    packages = {}
    for file in record_files:
        parts = file.removesuffix(".json").rsplit("-", 2)
        if len(parts) == 3:
            name, version, build = parts
            packages[name] = (version, build)
    return packages


def _conda_version(packages: dict[str, tuple[str, str]], name: str) -> str | None:
    if name not in packages:
        return None
    version, _build = packages[name]
    return version


def installed_env(listing: dict[str, Any]) -> InstalledEnv:
    """Return the env that the agent's `environment` has listed."""
    conda = _conda_packages(listing["conda"])
    python = _conda_version(conda, "python")
    if python is None and listing["lib"]:
        # A virtualenv shows its Python only in the name of a folder such as lib/python3.12.
        python = listing["lib"][0].removeprefix("python")

    origins = {}
    for folder, record in listing["urls"].items():
        name, _version = _name_and_version(folder)
        origins[name] = direct_url(record)

    pip = python_packages(listing["pip"])
    builds = {}
    # A rollback's record has the listing of an env as it was, and older records have no builds.
    for asked_name, build in listing.get("builds", {}).items():
        builds[asked_name] = builds[build["name"]] = build
        pip.setdefault(build["name"], build["entry"]["version"])  # an old pip installs an editable with no version
        if "url" in build["entry"]:
            origins[build["name"]] = build["entry"]["url"]
    return InstalledEnv(
        python=python or None,
        conda=conda,
        pip=pip,
        ours=listing["ours"],
        origins=origins,
        arch=listing["arch"],
        builds=builds,
        as_of=listing.get("as_of", ""),
        is_venv=listing.get("is_venv", False),
        has_lost_its_python=listing.get("has_lost_its_python", False),
    )


def with_needs(env: InstalledEnv, needs: dict[str, Any]) -> InstalledEnv:
    """Return the env with the requirements that the agent's `python_needs` read."""
    requires = {}
    for folder, package in needs.items():
        name, version = _name_and_version(folder)
        is_from_conda = package["installer"] not in ("pip", "uv") or _conda_version(env.conda, name) == version
        if is_from_conda:
            # conda answers for its own packages' dependencies, but knows nothing of extras.
            requires[name] = tuple(line for line in package["requires"] if is_for_an_extra(line))
        else:
            requires[name] = tuple(package["requires"])
    return replace(env, requires=requires)


def with_conda_records(env: InstalledEnv, needs: dict[str, Any]) -> InstalledEnv:
    """Return the env with the records that the agent's `conda_needs` read."""
    records = {}
    for name, package in needs.items():
        records[name] = CondaRecord(package["url"] or "", python_packages(package["metadata_folders"]))
    return replace(env, conda_records=records)


def missing_conda_dependencies(needs: dict[str, Any]) -> list[MissingDependency]:
    """Return the dependencies that are not installed, from what the agent's `conda_needs` read."""
    missing = []
    for parent, package in sorted(needs.items()):
        for spec in package["depends"] or ():
            name = _END_OF_CONDA_NAME.split(spec)[0]
            if name in needs:
                continue
            is_virtual = name.startswith("__")
            is_conditional = "when=" in spec or ";" in spec
            is_added_by_conda = parent == "python" and name == "pip"
            if not (is_virtual or is_conditional or is_added_by_conda):
                missing.append(MissingDependency(name, name, parent))
    return missing


def _asked_of_conda(history: Iterable[str]) -> list[str]:
    """Return the packages that conda was asked for, and has not been asked to remove since."""
    asked: list[str] = []
    for line in history:
        is_removal = line.startswith("# remove")
        for name in _NAME_IN_CONDA_HISTORY.findall(line):
            if is_removal and name in asked:
                asked.remove(name)
            elif not is_removal and name not in asked:
                asked.append(name)
    return asked


def requested_packages(found: dict[str, Any], env: InstalledEnv) -> dict[str, str]:
    """Return the packages that someone asked for, or that nothing needs, each with a text such as `six 1.16 (pip)`.

    `found` is what the agent's function of the same name read.
    """
    descriptions = {}
    for name in _asked_of_conda(found["history"]):
        if name in env.conda:
            descriptions[name] = f"{name} {_conda_version(env.conda, name)} (conda)"

    dependencies: set[str] = set()
    for package in found["pip"].values():
        dependencies.update(canonicalize_name(name) for name in package["needs"])
    for folder, package in found["pip"].items():
        name, version = _name_and_version(folder)
        is_only_a_dependency = name in dependencies and not package["requested"]
        if is_only_a_dependency or name.startswith(_CUDA_WHEEL_PREFIXES):
            continue
        descriptions[name] = f"{name} (pip)" if version == _NO_VERSION else f"{name} {version} (pip)"
    return descriptions


def read_env(session: AgentSession, prefix: str) -> InstalledEnv:
    """Return what is installed in the env at `prefix`. It is an error if there is no env there."""
    listing = session.call(remote.envs.environment, prefix=prefix)
    if listing is None:
        raise HostError(f"there is no env in {prefix}", hint="something removed it during the run; run it again")
    return installed_env(listing)
