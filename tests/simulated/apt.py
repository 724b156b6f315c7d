"""A small apt and dpkg for a simulated host.

It follows dependencies and conflicts, keeps marks, and prints what the real tools print. It ignores sources, pins,
priorities, recommendations and architectures, and never backtracks. The sandbox's tests cover those with the real apt.
"""

import hashlib
import json
from dataclasses import dataclass
from itertools import pairwise

from provision.model.driver_names import kernel_of_image
from provision.model.versions import Version
from tests.simulated.host import Output

FILE_BYTES = 1_000_000
UBUNTU = "Ubuntu:24.04/noble"
NVIDIA = "NVIDIA CUDA:developer.download.nvidia.com"
OPTIONS_WITH_A_VALUE = ("-o", "-c", "-t")


@dataclass
class Published:
    """One version of a package in the repository."""

    name: str
    version: str
    depends: tuple = ()  # each `name` or `name=version`
    conflicts: tuple = ()
    origin: str = UBUNTU
    is_phased: bool = False

    @property
    def sha256(self):
        return hashlib.sha256(f"{self.name} {self.version}".encode()).hexdigest()

    @property
    def file(self):
        return f"{self.name}_{self.version}_amd64.deb"


class Refused(Exception):
    """The message is apt's error."""


def deb_file(name, version, files=None):
    """Return what the simulated dpkg takes for a package's file. `files` are texts by path."""
    return json.dumps({"name": name, "version": version, "files": files or {}})


def _words(argv):
    """Return a command's arguments without the options."""
    words = []
    for previous, word in pairwise(argv):
        if not word.startswith("-") and previous not in OPTIONS_WITH_A_VALUE:
            words.append(word)
    return words


class SimulatedApt:
    """The installed versions are in the host's `packages`."""

    def __init__(self, host):
        self.host = host
        self.repository = {}  # by name, the oldest version first
        self.held = set()
        self.automatic = set()
        self.unconfigured = set()
        self.half_unpacked = set()
        self.only_configuration = {}  # the versions of removed packages that have not been purged
        self.failing_scripts = set()  # packages that can be unpacked, but never configured
        self.update_errors = []
        self.file_clashes = []
        self.kernel_config = ""  # what the headers of a new kernel hold
        host.programs |= {
            "apt-get": self._apt_get,
            "apt-cache": self._apt_cache,
            "apt-mark": self._apt_mark,
            # An apt that has a proxy of its own is not sent through the gateway, which a simulated host lacks.
            "apt-config": lambda command: 'Acquire::http::Proxy "DIRECT";\n',
            "dpkg": self._dpkg,
            "dpkg-deb": self._dpkg_deb,
            "dpkg-query": self._dpkg_query,
            "sh": self._script,
            "cp": self._copy_into_folder,
        }
        host.operations |= {"expect": lambda **options: None, "file_clashes": lambda debs: self.file_clashes}

    def publish(self, name, version="1", **fields):
        self.repository.setdefault(name, []).append(Published(name, version, **fields))

    def preinstall(self, name, version="1", **fields):
        """Publish a package, and have it installed from the start."""
        self.publish(name, version, **fields)
        self.host.packages[name] = version

    @property
    def runs(self):
        """The apt-get commands that were run as changes, without their options, and apart from `update`."""
        jobs = [command for command in self.host.commands if command.is_job and command.argv[0] == "apt-get"]
        return [" ".join(_words(job.argv)) for job in jobs if _words(job.argv) != ["update"]]

    def _find(self, spec):
        """Return the version that a spec names, or else the newest. Return None if the repository lacks it."""
        name, _, version = spec.partition("=")
        matching = [package for package in self.repository.get(name, []) if version in ("", package.version)]
        return matching[-1] if matching else None

    def _dependencies(self, name, version):
        package = self._find(f"{name}={version}")
        return package.depends if package else ()

    # The solver works on `after`: the versions by name that the host will have.

    def _add(self, after, spec):
        if spec.startswith("/"):
            deb = json.loads(self.host.read(spec))
            after[deb["name"]] = deb["version"]
            return
        package = self._find(spec)
        if package is None:
            raise Refused(f"E: Unable to locate package {spec}")
        after[package.name] = package.version
        for name in package.conflicts:
            self._remove(after, name)
        self._add_dependencies(after, package.name)

    def _add_dependencies(self, after, name):
        for spec in self._dependencies(name, after[name]):
            needed, _, version = spec.partition("=")
            if needed not in after or version not in ("", after[needed]):
                self._add(after, spec)

    def _needed_names(self, name, version):
        return [spec.partition("=")[0] for spec in self._dependencies(name, version)]

    def _remove(self, after, name):
        after.pop(name, None)
        for other, version in list(after.items()):
            if name in self._needed_names(other, version):
                self._remove(after, other)

    def _autoremove(self, after):
        needed = set()
        for name, version in after.items():
            needed.update(self._needed_names(name, version))
        for name in (self.automatic & after.keys()) - needed:
            del after[name]

    def _solve(self, before, verb, specs, argv):
        after = dict(before)
        if verb in ("upgrade", "dist-upgrade"):
            specs = [name for name in before if name in self.repository and name not in self.held]
        if "--fix-broken" in argv:
            for name in self.unconfigured:
                self._add_dependencies(after, name)
        for spec in specs:
            if verb == "remove" or spec.endswith("-"):
                self._remove(after, spec.removesuffix("-"))
            else:
                self._add(after, spec)
        if verb == "autoremove":
            self._autoremove(after)
        if "--no-remove" in argv and before.keys() - after.keys():
            raise Refused("E: Packages need to be removed but remove is disabled.")
        return after

    def _simulation(self, before, after):
        lines = [f"Remv {name} [{version}]\n" for name, version in before.items() if name not in after]
        for name, version in after.items():
            if before.get(name) == version:
                continue
            package = self._find(f"{name}={version}")
            old = f" [{before[name]}]" if name in before else ""
            lines.append(f"Inst {name}{old} ({version} {package.origin if package else 'local-deb'} [amd64])\n")
        return "".join(lines)

    def _carry_out(self, after, specs, argv):
        before = self.host.packages
        if any(before.get(name) != after.get(name) for name in self.held):
            raise Refused("E: Held packages were changed and -y was used without --allow-change-held-packages.")
        named = {self._name_in(spec) for spec in specs}
        if "--reinstall" in argv or any(spec.startswith("/") for spec in specs):
            self.half_unpacked -= named
        self.automatic = (self.automatic | (after.keys() - before.keys())) - named
        self.unconfigured |= after.keys() - before.keys()
        for name in before.keys() - after.keys():
            self.only_configuration[name] = before[name]
        if "--purge" in argv:
            for name in named:
                self.only_configuration.pop(name, None)
        self.host.packages = after
        self._update_kernels(before, after)
        return self._configure()

    def _name_in(self, spec):
        if spec.startswith("/"):
            return json.loads(self.host.read(spec))["name"]
        return spec.partition("=")[0].removesuffix("-")

    def _update_kernels(self, before, after):
        releases = {kernel_of_image(name) for name in after} - {None}
        if releases and releases != {kernel_of_image(name) for name in before} - {None}:
            newest = max(releases, key=Version)
            self.host.kernels |= {"installed": sorted(releases), "newest": newest, "next": newest, "best": newest}

    def _configure(self):
        installed = self.host.packages
        for name in list(self.unconfigured):
            has_dependencies = set(self._needed_names(name, installed.get(name))) <= installed.keys()
            if name not in installed or (has_dependencies and name not in self.failing_scripts):
                self.unconfigured.remove(name)
        if unfinished := sorted(self.unconfigured | self.half_unpacked):
            return Output(stderr=f"Errors were encountered while processing:\n {' '.join(unfinished)}\n", status=1)
        return None

    def _apt_get(self, command):
        argv = command.argv
        verb, *specs = _words(argv)
        if verb == "update":
            return Output(stderr="".join(f"{line}\n" for line in self.update_errors))
        if verb == "download":  # with --print-uris; a real download is run by a script
            rows = []
            for package in map(self._find, specs):
                rows.append(f"'http://apt.test/{package.file}' {package.file} {FILE_BYTES} SHA256:{package.sha256}\n")
            return "".join(rows)
        is_bare_system = any(word.endswith("/empty-status") for word in argv)
        before = {} if is_bare_system else self.host.packages
        try:
            after = self._solve(before, verb, specs, argv)
            if "-s" in argv or "--simulate" in argv:
                return self._simulation(before, after)
            return self._carry_out(after, specs, argv)
        except Refused as error:
            return Output(stderr=f"{error}\n", status=100)

    def _apt_cache(self, command):
        verb, *specs = _words(command.argv)
        if verb == "policy":
            return "".join(self._policy(name) for name in specs if name in self.repository)
        records = []
        for package in map(self._find, specs):
            if package:
                records.append(
                    f"Package: {package.name}\nVersion: {package.version}\nDepends: {', '.join(package.depends)}\n"
                    f"Filename: {package.file}\nSize: {FILE_BYTES}\nInstalled-Size: 4000\nSHA256: {package.sha256}\n"
                )
        return "\n".join(records)

    def _policy(self, name):
        text = f"{name}:\n  Candidate: {self._find(name).version}\n  Version table:\n"
        for package in reversed(self.repository[name]):
            remark = " (phased 10%)" if package.is_phased else ""
            text += f"     {package.version} 500{remark}\n        500 http://apt.test noble/main amd64 Packages\n"
        return text

    def _apt_mark(self, command):
        verb, *names = _words(command.argv)
        if verb == "showauto":
            return "".join(f"{name}\n" for name in sorted(self.automatic) if name in names or not names)
        if verb == "hold":
            self.held.update(names)
        elif verb == "unhold":
            self.held.difference_update(names)
        else:
            assert verb == "auto"
            self.automatic.update(names)
        return None

    def _dpkg(self, command):
        if "--configure" in command.argv:
            return self._configure()
        if "--purge" in command.argv:
            for name in _words(command.argv):
                del self.host.packages[name]
            return None
        assert "-i" in command.argv
        deb = json.loads(self.host.read(command.argv[-1]))
        self.host.packages[deb["name"]] = deb["version"]
        return self._extract(deb, "")

    def _extract(self, deb, folder):
        for path, text in deb["files"].items():
            self.host.write(folder + path, text)

    def _dpkg_deb(self, command):
        path, *folder = _words(command.argv)
        try:
            deb = json.loads(self.host.read(path))
        except ValueError:
            return Output(stderr=f"dpkg-deb: error: '{path}' is not a Debian format archive\n", status=2)
        if "-x" in command.argv:
            return self._extract(deb, *folder)
        return f"{deb['name']} {deb['version']}"

    def _status(self, name):
        wanted = "h" if name in self.held else "i"
        if name in self.half_unpacked:
            return f"{wanted}HR"
        return f"{wanted}U " if name in self.unconfigured else f"{wanted}i "

    def _dpkg_query(self, command):
        rows = [(self._status(name), name, version) for name, version in self.host.packages.items()]
        rows += [("rc ", name, version) for name, version in self.only_configuration.items()]
        lines = []
        for status, name, version in rows:
            line = command.argv[3].replace("${db:Status-Abbrev}", status).replace("${binary:Package}", name)
            lines.append(line.replace("${Version}", version).replace("${Provides}", ""))
        return "".join(lines)

    def _script(self, command):
        """Stand in for the scripts around `apt-get download`. The others only copy files that this apt never reads."""
        if "mkdir -p etc/apt" in command.argv[2]:  # the scratch copy's folders are needed, though
            for folder in ("sources.list.d", "preferences.d", "auth.conf.d"):
                self.host.make_folder(f"{command.argv[-1]}/etc/apt/{folder}")
        if "download" not in command.argv:
            return None
        if not command.is_job:
            return self.kernel_config
        for package in map(self._find, command.argv[command.argv.index("download") + 1 :]):
            self.host.write(f"{command.cwd}/{package.file}", deb_file(package.name, package.version))
        return None

    def _copy_into_folder(self, command):
        _cp, _option, folder, *paths = command.argv
        for path in paths:
            self.host.write(f"{folder}/{path.rpartition('/')[2]}", self.host.read(path))


def serve_files(host, files):
    """Let the host download these texts, which are given by URL."""

    def download(url, path, **options):
        host.write(path, files[url])
        return hashlib.sha256(files[url].encode()).hexdigest()

    host.operations |= {"download": download, "sizes": lambda network, urls: [len(files[url]) for url in urls]}
