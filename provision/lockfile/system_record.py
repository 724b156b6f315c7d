"""Records a driver, toolkits and cuDNN, with their Debian packages, as parts of a lock."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from provision.engine.host import Host
from provision.lockfile.resolution import blank_lock
from provision.model.facts import Facts, InstalledDriver, Package
from provision.model.lock import Entries, HostLock, LockedCudnn, LockedDriver, LockedToolkit
from provision.model.stack import Stack
from provision.model.versions import Version, upstream
from provision.resources.apt.package_files import download_urls, package_records
from provision.stack.nvidia.packaging import packages_of_driver
from provision.stack.nvidia.toolkit_packages import packages_of_toolkit

# Such as cuda, cuda-12-4 and cuda-runtime-12-4.
_BRINGS_NVIDIAS_DRIVER = re.compile(r"cuda(-(runtime|demo-suite))?(-\d+)*")
# Such as libcudnn8 and libcudnn9-cuda-12.
_CUDNN_LIBRARY = re.compile(r"libcudnn\d+(-cuda-\d+)?")


class CudnnRelease(NamedTuple):
    method: str  # apt or archive
    version: str


def driver_from_apt(facts: Facts) -> InstalledDriver | None:
    """Return the host's driver if apt installed it. No other can be locked."""
    if facts.driver and facts.driver.source in ("nvidia", "distro"):
        return facts.driver
    return None


def _cudnn_package_pattern(cudnn: str, cuda: str) -> str:
    """Return what matches one cuDNN's packages, such as cudnn9-cuda-12-4, libcudnn9-dev-cuda-12 and libcudnn8-dev."""
    return rf"(lib)?cudnn{Version(cudnn).major}(-(?!cuda)[a-z]+)*(-cuda-{Version(cuda).major}(-\d+)?)?|cudnn"


class _PackageRecorder:
    """Makes the lock's parts from a set of packages, which are a host's own or those that a simulation has left."""

    def __init__(self, host: Host, packages: Mapping[str, Package], apt_options: Sequence[str]) -> None:
        self._host = host
        self._apt_options = apt_options
        self._versions = {name: package.version for name, package in packages.items() if package.installed}

    def _digests(self, names: Sequence[str], is_from_local_repo: bool) -> dict[str, str]:
        """Return the SHA-256 of each package that apt's lists have one for."""
        session = self._host.session()
        releases = [(name, self._versions[name]) for name in names]
        listings = package_records(session, self._apt_options, releases)
        digests = {}
        for name, version in releases:
            listing = listings.get((name, version))
            if listing and listing.sha256:
                digests[name] = listing.sha256

        has_local_repo = any(name.startswith("cuda-repo-") for name in self._versions)
        if is_from_local_repo or not has_local_repo:
            return digests
        # The local repository's files may differ from the network's, and a rebuild will download these.
        files = download_urls(session, self._apt_options, {name: self._versions[name] for name in digests})
        online = {file.sha256 for file in files}
        return {name: digest for name, digest in digests.items() if digest in online}

    def _entries(self, names: Iterable[str], is_from_local_repo: bool = False) -> Entries:
        in_order = sorted(names)
        entries = {name: {"version": self._versions[name]} for name in in_order}
        for name, digest in self._digests(in_order, is_from_local_repo).items():
            entries[name]["sha256"] = digest
        return entries

    def driver(self, driver: InstalledDriver) -> LockedDriver:
        names = packages_of_driver(self._versions, driver.version, driver.source)
        return LockedDriver(driver.version, driver.modules, driver.source, self._entries(names))

    def cudnn(self, cuda: str, release: CudnnRelease) -> LockedCudnn:
        names = []
        if release.method == "apt":
            pattern = _cudnn_package_pattern(release.version, cuda)
            names = [name for name in self._versions if re.fullmatch(pattern, name)]
        entries = self._entries(names)
        libraries = [name for name in entries if name.startswith("libcudnn")]
        version = upstream(self._versions[libraries[0]]) if libraries else release.version
        return LockedCudnn(version, release.method, entries)

    def toolkit_packages(self, cuda: str, is_default: bool, driver: InstalledDriver | None) -> list[str]:
        names = packages_of_toolkit(self._versions, cuda, is_default)
        if driver and driver.source == "nvidia":
            return list(names)
        return [name for name in names if not _BRINGS_NVIDIAS_DRIVER.fullmatch(name)]

    def cudnn_libraries(self) -> list[str]:
        return [name for name in self._versions if _CUDNN_LIBRARY.fullmatch(name)]

    def toolkit(self, cuda: str, names: list[str], is_local: bool, cudnn: LockedCudnn | None) -> LockedToolkit:
        return LockedToolkit(cuda, "local" if is_local else "network", self._entries(names, is_local), cudnn)


def record_system(
    host: Host,
    packages: Mapping[str, Package],
    driver: InstalledDriver | None,
    toolkits: Mapping[str, CudnnRelease | None],
    apt_options: Sequence[str] = (),
    stack: Stack | None = None,
) -> HostLock:
    """Return an entry without envs. `toolkits` has each toolkit's cuDNN by its version, with the default first."""
    recorder = _PackageRecorder(host, packages, apt_options)
    from_local_repo = [toolkit.version for toolkit in stack.toolkits if toolkit.local_repo] if stack else []
    has_cudnn_from_apt = any(release and release.method == "apt" for release in toolkits.values())

    locked_toolkits: list[LockedToolkit] = []
    for cuda, release in toolkits.items():
        is_default = not locked_toolkits
        names = recorder.toolkit_packages(cuda, is_default, driver)
        if is_default and not has_cudnn_from_apt:
            # A cuDNN library without its headers is no part of its own, so it is locked with the toolkit.
            names += recorder.cudnn_libraries()
        cudnn = recorder.cudnn(cuda, release) if release else None
        locked_toolkits.append(recorder.toolkit(cuda, names, cuda in from_local_repo, cudnn))

    locked_driver = recorder.driver(driver) if driver else None
    return replace(blank_lock(host.facts, host.target.tables), driver=locked_driver, toolkits=tuple(locked_toolkits))
