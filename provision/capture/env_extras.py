"""What an env has besides its packages: variables, which are recorded, and people's files, which are only named."""

import glob
import json
from collections.abc import Mapping
from contextlib import suppress

from provision import remote
from provision.capture.findings import Findings
from provision.capture.shell_text import exports_in
from provision.downloads.session import Session
from provision.facts.files import FileInfo, joined_text
from provision.inventory.settings.exports import may_be_secret
from provision.model.exports import REFERENCE
from provision.model.summary import Loss

_OUR_HOOK = "etc/conda/activate.d/provision.sh"
_MADE_WITH_A_VENV = ("bin/[Aa]ctivate*", "bin/deactivate*", "bin/pydoc.bat", ".gitignore", ".lock", "CACHEDIR.TAG")
_SECONDS_TO_MAKE_A_VENV = 30
_SET_BY_ACTIVATION = ("PATH", "PS1", "VIRTUAL_ENV", "VIRTUAL_ENV_PROMPT", "PYTHONHOME", "LD_LIBRARY_PATH")
_SECONDS_TO_MEASURE = 5
# What conda's installer and conda itself leave at the top of an installation.
_CONDAS_OWN = (
    "envs",
    "pkgs",
    "conda-meta",
    "LICENSE.txt",
    "_conda",
    "uninstall.sh",
    ".installer.info",
    "CACHEDIR.TAG",
    ".nonadmin",
    ".messages.txt",
)


def _read(session: Session, path: str) -> str:
    return joined_text(session.call(remote.files.find, patterns=[glob.escape(path)], content=1 << 20))


def env_variables(
    session: Session, prefix: str, declared: Mapping[str, str], label: str, notes: list[str]
) -> dict[str, str]:
    """Return the variables from conda, our own hook and a virtualenv's `activate`, except those as `declared`."""
    found: dict[str, str | None] = {}
    with suppress(ValueError, KeyError, TypeError):  # conda itself passes over a damaged file
        found |= json.loads(_read(session, f"{prefix}/conda-meta/state"))["env_vars"]
    from_conda = dict(found)
    scripts = [_OUR_HOOK]
    if _read(session, f"{prefix}/pyvenv.cfg"):
        scripts.append("bin/activate")
    for script in scripts:
        for export in exports_in(_read(session, f"{prefix}/{script}")):
            is_ours = export.name in _SET_BY_ACTIVATION or export.name.startswith("PROVISION_")
            if not (is_ours or export.is_conditional or export.is_unset):
                found[export.name] = None if REFERENCE.search(export.value or "") else export.value

    found |= {name: value for name, value in from_conda.items() if name in declared}  # somebody has set it anew

    variables = {}
    for name, value in found.items():
        if declared.get(name) == value and value is not None:
            continue
        if value is None or may_be_secret(name, str(value)):
            notes.append(f"{label}: its variable {name} is left out, since it may be a secret or is not plain text")
        elif value != "***unset***":  # conda's mark for one that has been taken back
            variables[name] = str(value)
    return variables


def _add_loss(session: Session, prefix: str, names: list[str], detail: str, findings: Findings) -> None:
    if not names:
        return
    paths = [f"{prefix}/{name}".rstrip("/") for name in names]
    sizes = session.call(remote.leftovers.sizes_of, paths=paths, seconds=_SECONDS_TO_MEASURE)
    total = sum(size["bytes"] for size in sizes)
    at_least = any(size["at_least"] for size in sizes)
    findings.losses.append(Loss("file", prefix, session.account, total, detail, tuple(names), at_least))


def _scripts_as_made(session: Session, prefix: str) -> list[str]:
    """Return the files that a virtualenv was made with and that nobody has written since. No record lists those."""
    patterns = [f"{glob.escape(prefix)}/{pattern}" for pattern in ("pyvenv.cfg", *_MADE_WITH_A_VENV)]
    files = FileInfo.all_of(session.call(remote.files.find, patterns=patterns))
    made_at = [file.modified for file in files if file.path.endswith("/pyvenv.cfg")]
    if not made_at:
        return []
    unedited = [file for file in files if file.modified < made_at[0] + _SECONDS_TO_MAKE_A_VENV]
    return [file.path.removeprefix(f"{prefix}/") for file in unedited]


def note_files_in_env(session: Session, prefix: str, findings: Findings) -> None:
    """Note that the env comes back, except for the files that people have added or edited."""
    findings.covered.append(prefix)
    if not session.call(remote.disks_to_wipe.wiped_among, paths=[prefix]):
        return
    files = session.call(remote.env_files.peoples_files, prefix=prefix)
    comes_back = ["conda-meta/state", *_scripts_as_made(session, prefix)]
    names = [name for name in (*files["foreign"], *files["edited"]) if name not in comes_back]
    _add_loss(session, prefix, names, "added to the env or edited there", findings)


def note_files_in_conda(session: Session, prefix: str, findings: Findings) -> None:
    """Note that an installation comes back as its installer makes it. Its `envs` folder is judged env by env."""
    found = session.call(remote.conda_removal.conda_to_remove, prefix=prefix)
    findings.covered += [f"{prefix}/{name}" for name in (*found["going"], *_CONDAS_OWN) if name != "envs"]
    findings.covered.append(f"{prefix}/envs/.conda_envs_dir_test")
    if not session.call(remote.disks_to_wipe.wiped_among, paths=[prefix]):
        return
    _add_loss(session, prefix, found["saved"], "added to conda's base env or edited there", findings)
    added = session.call(remote.envs.added_to_base, prefix=prefix)
    if added:
        findings.losses.append(
            Loss("package", prefix, session.account, None, "added to conda's base env", tuple(added))
        )
