"""Pure parsers of what hosts report."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from packaging.utils import canonicalize_name

from provision.model.facts import CondaRecord, InstalledEnv, MissingDependency, Package, SourceEntry
from provision.model.pip_spec import is_for_an_extra, origin

DPKG_QUERY = ["dpkg-query", "-W", "-f", "${db:Status-Abbrev}\t${binary:Package}\t${Version}\t${Provides}\n"]
_NETWORK_FILESYSTEMS = re.compile(r"nfs4?|cifs|smb3|lustre|gpfs|beegfs|ceph|afs|wekafs|fuse\.(sshfs|glusterfs|ceph\S*)")


def shell_assignments(text: str) -> dict[str, str]:
    """Files such as os-release and /etc/default/grub."""
    values = {}
    for name, raw in re.findall(r"(?m)^\s*(\w+)=(.*)$", text):
        try:
            values[name] = " ".join(shlex.split(raw, comments=True))
        except ValueError:
            values[name] = raw
    return values


def dpkg_packages(text: str) -> dict[str, Package]:
    """Packages with files on disk. Those of a foreign architecture keep their `:arch`."""
    packages = {}
    for line in text.splitlines():
        status, name, version, provides = [*line.split("\t"), "", "", ""][:4]
        if len(status) >= 2 and status[1] not in "nc":
            provided = tuple(item.split()[0] for item in provides.split(",") if item.strip()) if provides else ()
            working = status[1] in "iWt" and "R" not in status
            packages[name.removesuffix(":amd64").removesuffix(":arm64")] = Package(
                version, working, status[0] == "h", provided
            )
    return packages


def source_entries(file: str, text: str) -> list[SourceEntry]:
    """Those that are enabled, in a sources file of either format."""
    if not file.endswith(".sources"):
        rows = re.findall(r"(?m)^[ \t]*deb(?:-src)?[ \t]+(?:\[([^\]]*)\][ \t]*)?(https?://\S+)", text)
        return [
            SourceEntry(file, url.rstrip("/"), next(iter(re.findall(r"signed-by=(\S+)", x)), None)) for x, url in rows
        ]
    stanzas = [
        {k.lower(): v.strip() for k, v in re.findall(r"(?m)^([\w-]+):(.*)", x)} for x in re.split(r"\n\s*\n", text)
    ]
    return [
        SourceEntry(file, url.rstrip("/"), (fields["signed-by"] or "its own") if "signed-by" in fields else None)
        for fields in stanzas
        if fields.get("enabled", "yes").lower() != "no"
        for url in re.findall(r"https?://\S+", fields.get("uris", ""))
    ]


def loaded_driver(proc_version: str) -> tuple[str, str] | None:
    """The version and module flavour in /proc/driver/nvidia/version."""
    first = proc_version.partition("\n")[0]
    found = re.search(r"\d+\.\d+(\.\d+)?", first)
    return (found[0], "open" if "Open Kernel" in first else "proprietary") if found else None


def smi_gpus(text: str) -> dict[str, tuple[str, str | None]]:
    """`--query-gpu=pci.bus_id,name,compute_cap` by sysfs address."""
    rows = re.findall(r"(?m)^([0-9A-Fa-f]+):(\S+), (.+), (.+)$", text)
    return {
        f"{int(domain, 16):04x}:{rest.lower()}": (
            name.removeprefix("NVIDIA "),
            cc if cc[0].isdigit() else None,
        )
        for domain, rest, name, cc in rows
    }


def cudnn_version(header: str) -> str | None:
    parts = [re.search(rf"#define CUDNN_{name}\s+(\d+)", header) for name in ("MAJOR", "MINOR", "PATCHLEVEL")]
    return ".".join(part[1] for part in parts if part) if all(parts) else None


def kernel_compiler(config: str) -> str | None:
    """The gcc major that built a kernel, from the head of its config."""
    found = re.search(r"(?:CONFIG_CC_VERSION_TEXT=|# Compiler:).*gcc.*\) (\d+)\.\d", config)
    return found[1] if found else None


def network_mounts(mounts: str) -> dict[str, str]:
    rows = [
        [word.replace("\\040", " ") for word in line.split()] for line in mounts.splitlines() if len(line.split()) > 2
    ]
    return {row[1].rstrip("/") + "/": row[0] for row in rows if _NETWORK_FILESYSTEMS.fullmatch(row[2])}


def is_network_path(path: str, mounts: str) -> bool:
    rows = [line.split() for line in mounts.splitlines() if len(line.split()) > 2]
    kinds = {row[1].replace("\\040", " ").rstrip("/") + "/": row[2] for row in rows}
    above = [point for point in kinds if (path + "/").startswith(point)]
    return bool(above and _NETWORK_FILESYSTEMS.fullmatch(kinds[max(above, key=len)]))


def python_packages(metadata_folders: Iterable[str]) -> dict[str, str]:
    pairs = [name.rpartition(".")[0].split("-") for name in metadata_folders]
    return {canonicalize_name(pair[0]): pair[1] if pair[1:] else "0" for pair in pairs}


def direct_url(record: dict[str, Any]) -> str:
    """From direct_url.json, spelled as a requirement spells it."""
    vcs, folder = record.get("vcs_info", {}), record.get("subdirectory")
    revision = f"@{vcs['requested_revision']}" if vcs.get("requested_revision") else ""
    return origin(
        (f"{vcs.get('vcs')}+" if vcs else "")
        + record.get("url", "")
        + revision
        + f"#subdirectory={folder}" * bool(folder)
    )


def installed_env(listing: dict[str, Any]) -> InstalledEnv:
    records = [name.removesuffix(".json").rsplit("-", 2) for name in listing["conda"]]
    conda = {record[0]: (record[1], record[2]) for record in records if len(record) == 3}
    python = conda["python"][0] if "python" in conda else next(iter(listing["lib"]), "").removeprefix("python")
    origins = {next(iter(python_packages([name]))): direct_url(record) for name, record in listing["urls"].items()}
    return InstalledEnv(
        python or None, conda, python_packages(listing["pip"]), listing["ours"], origins, listing["arch"]
    )


def with_needs(env: InstalledEnv, needs: dict[str, Any]) -> InstalledEnv:
    """Add what `python_needs` read. conda answers for its own packages' dependencies, but knows nothing of extras."""
    requires = {}
    for folder, package in needs.items():
        ((name, version),) = python_packages([folder]).items()
        is_condas = package["installer"] not in ("pip", "uv") or env.conda.get(name, ("",))[0] == version
        requires[name] = tuple(line for line in package["requires"] if is_for_an_extra(line) or not is_condas)
    return replace(env, requires=requires)


def with_conda_records(env: InstalledEnv, needs: dict[str, Any]) -> InstalledEnv:
    """Add what `conda_needs` read."""
    records = {}
    for name, package in needs.items():
        records[name] = CondaRecord(package["url"] or "", python_packages(package["metadata_folders"]))
    return replace(env, conda_records=records)


def missing_conda_dependencies(needs: dict[str, Any]) -> list[MissingDependency]:
    """Find the gaps in what `conda_needs` read."""
    missing = []
    for parent, package in sorted(needs.items()):
        for spec in package["depends"] or ():
            name = re.split(r"[^\w.+-]", spec)[0]
            is_virtual, is_conditional = name.startswith("__"), re.search(r"when=|;", spec)
            is_added_by_conda = (parent, name) == ("python", "pip")
            if name not in needs and not (is_virtual or is_conditional or is_added_by_conda):
                missing.append(MissingDependency(name, name, parent))
    return missing


def requested_packages(found: dict[str, Any], env: InstalledEnv) -> dict[str, str]:
    """Those that someone asked for, or that nothing needs, each in words."""
    asked: dict[str, None] = {}
    for line in found["history"]:
        names = dict.fromkeys(re.findall(r"""[\[ ]u?['"](?:[^'"]*::)?([\w.-]+)""", line))
        asked = {name: None for name in asked if name not in names} if line.startswith("# remove") else asked | names
    described = {name: f"{name} {env.conda[name][0]} (conda)" for name in asked if name in env.conda}
    needed = {canonicalize_name(name) for package in found["pip"].values() for name in package["needs"]}
    for folder, package in found["pip"].items():
        name, version = next(iter(python_packages([folder]).items()))
        if (package["requested"] or name not in needed) and not re.match("nvidia-|jax-cuda", name):
            described[name] = f"{name} {version} (pip)".replace(" 0 ", " ")
    return described
