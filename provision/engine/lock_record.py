"""What a host has, as a lock."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from provision.engine.env_record import EnvRecord, record_env
from provision.engine.env_variables import Copy
from provision.engine.host import Host
from provision.model import pip_spec
from provision.model.facts import InstalledDriver, Package
from provision.model.lock import Entries, HostLock, LockedCudnn, LockedDriver, LockedEnv, LockedToolkit
from provision.model.stack import Stack
from provision.model.values import ControllerFile
from provision.model.versions import major, upstream
from provision.resources.apt_files import addresses, listed
from provision.stack import packaging
from provision.stack.contents import contents_of
from provision.stack.cudnn import installed_cudnn
from provision.stack.locking import asked_of, blank_lock, unmet_in
from provision.stack.sources import nvidia_file
from provision.stack.toolkit_packages import packages_of_toolkit

UNMET = ("what the env lacks",)


def record_system(
    host: Host,
    packages: Mapping[str, Package],
    driver: InstalledDriver | None,
    cudnns: Mapping[str, tuple[str, str] | None],
    apt_options: Sequence[str] = (),
) -> HostLock:
    """`cudnns` names the toolkits, each with its cuDNN's method and version."""
    working = {name: package.version for name, package in packages.items() if package.installed}

    def entries(names: Iterable[str], is_local: bool = False) -> Entries:
        versions = [(name, working[name]) for name in sorted(names)]
        shown = listed(host.session(), apt_options, versions)
        digests = {name: shown[name, version].sha256 for name, version in versions if (name, version) in shown}
        if not is_local and any(
            name.startswith("cuda-repo-") for name in working
        ):  # its files may not be the network's
            online = {
                file.sha256
                for file in addresses(host.session(), apt_options, {n: working[n] for n, d in digests.items() if d})
            }
            digests = {name: digest for name, digest in digests.items() if digest in online}
        return {n: {"version": v, **({"sha256": digest} if (digest := digests.get(n)) else {})} for n, v in versions}

    def cudnn(cuda: str, method: str, version: str) -> LockedCudnn:
        own = rf"(lib)?cudnn{major(version)}(-(?!cuda)[a-z]+)*(-cuda-{major(cuda)}(-\d+)?)?|cudnn"
        found = entries(name for name in working if method == "apt" and re.fullmatch(own, name))
        main = next((entry["version"] for name, entry in found.items() if name.startswith("libcudnn")), None)
        return LockedCudnn(upstream(main) if main else version, method, found)

    def toolkit(version: str, is_default: bool) -> LockedToolkit:
        is_local = any(each.version == version and each.local_repo for each in host.view().stack.toolkits)
        names = packages_of_toolkit(working, version, is_default)
        if not driver or driver.source != "nvidia":  # these would bring NVIDIA's driver
            names = [name for name in names if not re.fullmatch(r"cuda(-(runtime|demo-suite))?(-\d+)*", name)]
        if is_default and not any(found and found[0] == "apt" for found in cudnns.values()):  # it has no headers
            names += [name for name in working if re.fullmatch(r"libcudnn\d+(-cuda-\d+)?", name)]
        own = cudnn(version, *found) if (found := cudnns[version]) else None
        return LockedToolkit(version, "local" if is_local else "network", entries(names, is_local), own)

    toolkits = [toolkit(version, not index) for index, version in enumerate(cudnns)]
    locked = None
    if driver:
        own = entries(packaging.packages_of_driver(working, driver.version, driver.source))
        locked = LockedDriver(driver.version, driver.modules, driver.source, own)
    return replace(blank_lock(host.facts, host.target.tables), driver=locked, toolkits=tuple(toolkits))


def record_copy(host: Host, copy: Copy, previous: HostLock | None) -> EnvRecord:
    view, wish = host.view(), copy.wish
    contents = contents_of(view.settings, wish, next(e for e in view.stack.envs if e.name == wish.name), view.mirror)
    declared = {*map(pip_spec.name_of, (*contents.frameworks, *contents.pip)), *(w.name for w in contents.wheels)}
    old = previous and previous.env(wish.name, copy.owner)
    session, names = host.session().as_account(copy.owner), set(filter(None, declared))
    known = old.pip if old else {}
    record = record_env(
        session, host.facts, wish.name, copy.prefix, contents.pip_options, names, known, wish.pip_hashes
    )
    conda, pip = unmet_in(wish, record.installed)
    is_met = not (conda or pip) and all(wheel.name in record.installed.pip for wheel in contents.wheels)
    return replace(record, locked=replace(record.locked, asked=asked_of(wish) if is_met else UNMET))


def grouped(copies: Iterable[LockedEnv]) -> tuple[LockedEnv, ...]:
    """Alike copies share an entry. Only those that differ from an env's first name their users."""
    found: list[LockedEnv] = []
    for copy in (copy for copy in copies if "python" in copy.conda):
        alike = next((i for i, each in enumerate(found) if replace(each, users=copy.users) == copy), None)
        if alike is None:
            found.append(copy if any(each.name == copy.name for each in found) else replace(copy, users=()))
        elif found[alike].users:
            found[alike] = replace(found[alike], users=(*found[alike].users, *copy.users))
    return tuple(found)


def file_digests(host: Host, stack: Stack, known: Mapping[str, str]) -> dict[str, str]:
    """Of the stack's installers, archives and wheels, as they were first fetched."""
    view, network = host.view(), host.network
    urls = [t.local_repo for t in stack.toolkits] + [t.cudnn.archive for t in stack.toolkits if t.cudnn]
    urls = [nvidia_file(url, view.mirror, host.facts) for url in urls]
    for wish in view.settings.present_envs:
        urls += [wheel.source for wheel in (*wish.wheels, *(f.wheel for f in wish.frameworks)) if wheel]
    digests = network.fetched | dict(known)
    official = [network.official(url) for url in urls if url and not isinstance(url, ControllerFile)]
    return {url: digests[url] for url in sorted(official) if url in digests}


def record_host(host: Host, previous: HostLock | None, skipped_envs: Iterable[str] = ()) -> HostLock:
    """All that is there, whether or not the inventory asks for it; but only the inventory's envs."""
    facts, view, skipped = host.facts, host.view(), set(skipped_envs)
    driver = facts.driver if facts.driver and facts.driver.source in ("nvidia", "distro") else None
    chosen = {toolkit.version: toolkit.cudnn.method for toolkit in view.stack.toolkits if toolkit.cudnn}
    cudnns = {
        version: min(installed_cudnn(facts, version).items(), key=lambda x: x[0] != chosen.get(version), default=None)
        for version in facts.toolkit_versions
    }
    copies = [
        c for wish in view.settings.present_envs if wish.name not in skipped for c in view.copies(wish) if c.installed
    ]
    records = [(copy, record_copy(host, copy, previous)) for copy in copies]
    host.left_out += [
        f"{copy.owner}'s env {copy.wish.name}: {name}, since {why}"
        for copy, record in records
        for name, why in record.left_out.items()
    ]
    system = record_system(host, facts.packages, driver, cudnns)
    return replace(system, envs=grouped(record.locked for _, record in records))
