"""Real software from conda-forge: conda itself for the installers, and Python 3.5 for Ubuntu 16.04."""

import asyncio
import json
import shutil
from pathlib import Path

from ..cache import CACHE, cached
from ..errors import SandboxError, run_tool
from ..sources import STANDINS, write

CONDA = ["conda", "pip", "python=3.12", "zstd"]
PLACEHOLDER = "/opt/installer_prefix_placeholder"
PAYLOAD_SOURCES = ["content/conda_prefixes.py", "standins/installer/relocate.py"]
PYTHON35_PREFIX = "/usr/lib/python3.5-runtime"
# Solve as for the oldest host.
VIRTUAL_PACKAGES = {"__glibc": "2.17", "__linux": "4.4", "__unix": "0"}


def conda_payload() -> Path:
    """A zstd tar file of a conda installation, which its relocate.py moves to where it was unpacked."""
    return cached("conda", _pack_conda, PAYLOAD_SOURCES) / "payload.tar.zst"


def python35_layer() -> Path:
    return cached("python3.5", _python35, [], PYTHON35_PREFIX)


def _pack_conda(folder: Path) -> None:
    prefix = folder / "prefix"
    _install(CONDA, prefix, PLACEHOLDER)
    # A real installer leaves every module compiled. Without this, each host would compile them as conda first runs.
    run_tool(prefix / "bin/python", "-I", "-m", "compileall", "-q", "-j0", prefix / "lib")
    found = run_tool("grep", "-rlF", "--exclude=*.pyc", PLACEHOLDER, prefix).decode().splitlines()
    files = [str(Path(path).relative_to(prefix)) for path in found]
    write(prefix / "relocate.json", json.dumps({"placeholder": PLACEHOLDER, "files": files}))
    write(prefix / "relocate.py", (STANDINS / "installer/relocate.py").read_bytes())
    run_tool("tar", "-c", "-I", f"{prefix}/bin/zstd -3", "-f", folder / "payload.tar.zst", "-C", prefix, ".")
    shutil.rmtree(prefix)


def _python35(layer: Path) -> None:
    prefix = layer / PYTHON35_PREFIX.lstrip("/")
    _install(["python=3.5"], prefix, PYTHON35_PREFIX)
    # A system Python trusts the system's certificates.
    (prefix / "ssl/cert.pem").unlink(missing_ok=True)
    (prefix / "ssl/cert.pem").symlink_to("/etc/ssl/certs/ca-certificates.crt")
    shutil.rmtree(prefix / "conda-meta")


def _install(specs: list[str], folder: Path, prefix: str) -> None:
    import rattler  # Slow to import, and needed only while the cache is cold.

    async def solve_and_install() -> None:
        build = rattler.package.BuildString("0")
        virtual = [
            rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), build)
            for name, version in VIRTUAL_PACKAGES.items()
        ]
        gateway = rattler.Gateway(cache_dir=CACHE / "rattler/repodata")
        records = await rattler.solve(["conda-forge"], specs, gateway, virtual_packages=virtual)
        await rattler.install(
            records,
            folder,
            cache_dir=CACHE / "rattler/packages",
            show_progress=False,
            alternative_target_prefix=prefix,
        )

    try:
        asyncio.run(solve_and_install())
    except Exception as error:  # rattler's errors have no common base
        raise SandboxError(f"could not get {' '.join(specs)} from conda-forge: {error}") from error
