"""Reads what an account needs to build extensions: its toolkits, its compilers, and the folders that they write to."""

import glob
import posixpath
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from provision import remote
from provision.doctor.reading.cures import SYSTEM_LIBRARY_FOLDER, TOOLKIT_LIBRARY_FOLDERS
from provision.doctor.reading.shell import Login, ShellState
from provision.doctor.reading.trials import find_files
from provision.doctor.readings import AccountReading, EnvReading, Shell
from provision.model.facts import Facts
from provision.transport.calls import Call
from provision.transport.session import AgentSession

_COMPILER_FOLDERS = (
    *("/usr/bin", "/usr/local/cuda*/bin", "/opt/cuda*/bin", "/opt/cuda/*/bin", "~/cuda*/bin", "~/*/cuda*/bin"),
    "/opt/nvidia/hpc_sdk/*/*/cuda/*/bin",
)
_TOOLKIT_BIN = r"/usr/local/cuda[\d.-]*/bin"
_COMPILER_RELEASE = re.compile(r"release (\d+\.\d+)")
# A program that was once run with sudo leaves these to root.
_CACHES = ("~/.cache", "~/.cache/pip", "~/.cache/torch", "~/.cache/torch_extensions", "~/.conda", "~/.nv", "~/.triton")
_STALE_SECONDS = 3600


def with_scratch_folders(reading: AccountReading, session: AgentSession, home: str, tmpdir: str) -> AccountReading:
    """Add the state of the folders where pip unpacks, and where frameworks compile and keep their kernels."""
    folders = [home, tmpdir or "/tmp"]
    calls = [
        Call(remote.files.find, patterns=[glob.escape(tmpdir)] if tmpdir else []),
        Call(remote.trials.unwritable, paths=list(_CACHES)),
        Call(remote.trials.leftovers_of_builds, stale_seconds=_STALE_SECONDS),
        Call(remote.probes.filesystems, paths=folders),
        *(Call(remote.env_inspection.forbids_programs, path=folder) for folder in folders),
    ]
    found_tmpdir, unwritable, leftovers, filesystems, *are_noexec = session.ask_all(calls)
    return replace(
        reading,
        missing_tmpdir="" if found_tmpdir else tmpdir,
        unwritable_caches=tuple(unwritable),
        build_leftovers=tuple(leftovers),
        free_space={folder: filesystem["free"] for folder, filesystem in zip(folders, filesystems, strict=True)},
        noexec_folders=tuple(folder for folder, is_noexec in zip(folders, are_noexec, strict=True) if is_noexec),
    )


def gcc_version(session: AgentSession, shell: ShellState) -> str:
    if "gcc" not in shell.programs:
        return ""
    return session.run_readonly([shell.programs["gcc"], "-dumpversion"])["stdout"].strip()


def nvcc_versions(session: AgentSession, login_shell: ShellState, envs: Sequence[EnvReading]) -> dict[str, str]:
    """Return the version of every nvcc that the account has: in the usual places, on its PATH, or in an env."""
    folders = [*_COMPILER_FOLDERS, *(f"{env.prefix}/bin" for env in envs)]
    for shell in (login_shell.for_readings(), *(env.shell for env in envs)):
        folders.append(posixpath.dirname(shell.programs.get("nvcc", "/usr/bin/nvcc")))
        folders.append(shell.variables.get("CUDA_HOME", "/usr") + "/bin")

    paths = list(dict.fromkeys(find_files(session, folders, ["nvcc"])))
    calls = [session.readonly_call([path, "--version"], env=None, timeout=20) for path in paths]
    versions = {}
    for path, call, answer in zip(paths, calls, session.ask_all(calls), strict=True):
        if release := _COMPILER_RELEASE.search(session.logged(call, answer)["stdout"]):
            versions[path] = release[1]
    return versions


def cudnn_files(session: AgentSession, shell: ShellState, compilers: Collection[str]) -> tuple[str, ...]:
    """Return each cuDNN outside the envs. The longest of a library's names has its whole version."""
    cached = session.call(remote.gpu_devices.cached_libraries)
    folders = [SYSTEM_LIBRARY_FOLDER, *TOOLKIT_LIBRARY_FOLDERS]
    folders += [posixpath.dirname(path) for name, path in cached if name.startswith("libcudnn.so")]
    folders += [path.removesuffix("bin/nvcc") + "lib64" for path in compilers]
    folders += filter(None, shell.variables.get("LD_LIBRARY_PATH", "").split(":"))
    found = find_files(session, folders, ["libcudnn.so.*"])
    return tuple(dict.fromkeys(session.call(remote.env_inspection.real_paths, paths=found)))


def shell_with_toolkit_lines(login: Login, shell: ShellState, facts: Facts, compilers: dict[str, str]) -> Shell:
    """Return the login shell, with the lines that choose its toolkit unless that is plainly in order."""
    nvcc = shell.programs.get("nvcc", "")
    cuda_home = shell.variables.get("CUDA_HOME", "")
    default = facts.toolkits[0].version if facts.toolkits else compilers.get(nvcc)
    chosen = {compilers.get(path) for path in (nvcc, cuda_home and f"{cuda_home}/bin/nvcc") if path}
    has_no_other_toolkit = chosen <= {default} and (shell.cuda_home_exists or not cuda_home)
    path_has_toolkit = nvcc or re.search(_TOOLKIT_BIN, shell.variables.get("PATH", ""))
    toolkit_is_off_path = facts.toolkits and not path_has_toolkit
    if has_no_other_toolkit and not toolkit_is_off_path:
        return shell.for_readings()
    trace = login.trace()
    origins = {"CUDA_HOME": trace.origins_of("CUDA_HOME", cuda_home)}
    origins["nvcc"] = trace.origins_of("PATH", posixpath.dirname(nvcc)) if nvcc != "/usr/bin/nvcc" else ()
    if toolkit_is_off_path and (place := trace.place_that_drops("PATH", _TOOLKIT_BIN)):
        origins["PATH"] = (place,)
    return shell.for_readings(origins)
