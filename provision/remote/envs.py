"""What conda envs and virtualenvs hold and who uses them, without starting conda or pip."""

import contextlib
import glob
import json
import os
import re
from typing import Any, Dict, List, Optional

from provision.remote.env_places import PIP_SCRATCH, is_ours, last_sound_env, real_place
from provision.remote.files import remove, write
from provision.remote.probes import names_in, read
from provision.remote.wire import encode


def site_folders(prefix: str) -> List[str]:
    return sorted({os.path.realpath(path) for path in glob.glob(glob.escape(prefix) + "/lib/python*/site-packages")})


def in_sites(sites: List[str], pattern: str) -> List[str]:
    return [path for site in sites for path in sorted(glob.glob(glob.escape(site) + "/" + pattern))]


def direct_urls(sites: List[str]) -> Dict[str, Any]:
    found = {}
    for path in in_sites(sites, "*.dist-info/direct_url.json"):
        with contextlib.suppress(ValueError):
            found[os.path.basename(os.path.dirname(path))] = json.loads(read(path))
    return found


def left_by_pip(prefix: str) -> List[str]:
    """Packages that pip began to install while its scratch folder was there; it writes INSTALLER and RECORD last."""
    mark = os.path.join(prefix, PIP_SCRATCH, "began")
    began = os.path.getmtime(mark) if os.path.exists(mark) else float("inf")
    recent = [path for path in in_sites(site_folders(prefix), "*.dist-info") if os.path.getmtime(path) >= began]
    return [path for path in recent if not (read(path + "/INSTALLER") and read(path + "/RECORD"))]


def clear_after_pip(prefix: str) -> None:
    """pip would take a half-installed package for a whole one."""
    for path in left_by_pip(prefix) + [os.path.join(prefix, PIP_SCRATCH)]:
        remove(path)


def environment(prefix: str) -> Optional[Dict[str, Any]]:
    prefix = os.path.expanduser(prefix)
    sites = site_folders(prefix)
    if not sites and not os.path.exists(prefix + "/conda-meta/history"):
        return None
    is_marked = os.path.exists(os.path.join(prefix, PIP_SCRATCH))
    half_installed = left_by_pip(prefix) if is_marked else []
    return {
        "conda": names_in(glob.escape(prefix) + "/conda-meta/*.json"),
        # The metadata folders' names give each package and its version.
        "pip": [os.path.basename(path) for path in in_sites(sites, "*.*-info") if path not in half_installed],
        "urls": direct_urls(sites),
        "lib": [os.path.basename(os.path.dirname(site)) for site in sites],
        "arch": os.uname().machine,
        "ours": is_ours(real_place(prefix)),
    }


def environments(folder: str) -> Dict[str, Any]:
    names = names_in(glob.escape(folder) + "/*")
    # An interrupted rebuild may have left nothing under the env's own name.
    names += [name[1:].rpartition(".")[0] for name in names_in(glob.escape(folder) + "/.*.provision-old")]
    envs = {name: environment(last_sound_env(folder + "/" + name)) for name in sorted(set(names))}
    return {name: listing for name, listing in envs.items() if listing}


def has_no_conda(account: str, prefixes: List[str]) -> bool:
    """Whether root can see that much, which saves starting an agent as the account."""
    for prefix in prefixes:
        try:
            os.lstat(os.path.expanduser(re.sub("^~", lambda _: "~" + account, prefix)) + "/bin/conda")
        except OSError as error:
            if isinstance(error, FileNotFoundError):
                continue
        return False
    return True


def conda_installations(prefixes: List[str]) -> List[Dict[str, Any]]:
    found = []
    for prefix in map(os.path.expanduser, prefixes):
        if os.path.exists(prefix + "/bin/conda"):
            folder = (prefix if os.access(prefix, os.W_OK) else os.path.expanduser("~/.conda")) + "/envs"
            found.append({"prefix": prefix, "folder": folder, "envs": environments(folder)})
    return found


def requested_packages(prefix: str) -> Dict[str, Any]:
    """conda's history, and each Python package that conda does not own."""
    sites = site_folders(prefix)
    records = "".join(read(path) for path in glob.glob(glob.escape(prefix) + "/conda-meta/*.json"))
    owned = set(re.findall(r"site-packages/([^/\"]+-info)", records))
    packages = {}
    for path in in_sites(sites, "*.*-info") + in_sites(sites, "*.egg-link") + in_sites(sites, "*.egg"):
        needs = re.findall(r"(?m)^Requires-Dist: *([\w.-]+)(?!.*extra *==)", read(path + "/METADATA"))
        if os.path.basename(path) not in owned:
            packages[os.path.basename(path)] = {"needs": needs, "requested": os.path.exists(path + "/REQUESTED")}
    return {"history": re.findall(r"(?m)^# \w+ specs: .*", read(prefix + "/conda-meta/history")), "pip": packages}


def env_record(prefix: str) -> Dict[str, Any]:
    """All that a lock needs."""
    found, sites = requested_packages(prefix), site_folders(prefix)
    found.update(listing=environment(prefix), conda=[])
    for path in glob.glob(glob.escape(prefix) + "/conda-meta/*.json"):
        record = json.loads(read(path))
        found["conda"].append({key: record[key] for key in ("name", "url", "sha256", "md5") if record.get(key)})
    for folder, package in found["pip"].items():
        package["tags"] = re.findall(
            r"(?m)^Tag: *(\S+)", "".join(read(site + "/" + folder + "/WHEEL") for site in sites)
        )
    return found


def restate_history(prefix: str, specs: List[str]) -> None:
    """conda takes each package of an explicit list as asked for, and would hold them all in later solves."""
    path = prefix + "/conda-meta/history"
    before, mark, last = read(path).rpartition("==> ")
    last = re.sub(r"(?m)^# \w+ specs: .*\n?", "", last) + "# update specs: {!r}\n".format(specs) * bool(specs)
    write(path, encode((before + mark + last).encode()))


def _base_of_virtualenv(process_folder: str) -> str:
    """A virtualenv made with `--copies` has a Python of its own, but takes the standard library from its base."""
    try:
        settings = os.path.join(os.path.dirname(os.path.dirname(os.readlink(process_folder + "/exe"))), "pyvenv.cfg")
    except OSError:  # the process has ended, or is another account's
        return ""
    home = re.search(r"(?m)^home *= *(/.*)", read(settings)) if os.path.isfile(settings) else None
    return os.path.realpath(home.group(1)) if home else ""


def processes_in(prefix: str) -> List[Dict[str, Any]]:
    """Those that run a program of the env or of a virtualenv made from it, or have one of its libraries loaded."""
    inside, found = os.path.realpath(prefix) + "/", []
    for folder in glob.glob("/proc/[0-9]*"):
        if " " + inside in read(folder + "/maps") or _base_of_virtualenv(folder).startswith(inside):
            words = read(folder + "/cmdline").split("\0")
            # The program and its first argument alone: later ones may be secrets.
            command = " ".join(os.path.basename(word) for word in words[:2])
            found.append({"pid": int(os.path.basename(folder)), "command": command.strip()[:60]})
    return sorted(found, key=lambda process: process["pid"])


OPERATIONS = [environment, environments, conda_installations, requested_packages, processes_in]  # type: list[Any]
OPERATIONS += [env_record, restate_history, clear_after_pip]
