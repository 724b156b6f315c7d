"""A small conda and a small pip for a simulated host.

They write the records that the agent reads, and fail in the real tools' words. Neither has a solver: each takes the
newest version that fits. Both are set up to connect by themselves, so no gateway is started.
"""

import hashlib
import json
import re
import shutil
from itertools import pairwise

from packaging.requirements import Requirement

from provision.model.conda_spec import CondaSpec
from tests.simulated.host import Output

CONDA = "/home/lab/conda/bin/conda"
ENVS = "/home/lab/conda/envs"
CHANNEL = "https://conda.anaconda.org/conda-forge/linux-64"
PYPI = "https://pypi.org/simple"
SYSTEM_PREFIX = "/usr/local"

# As conda 25 prints them after `conda create`.
CONDA_TIPS = """\
Executing transaction: ...working... WARNING conda.conda_pypi.main:notify_conda_pypi_tip(158):
  Did you know? You can install many PyPI packages with conda
  using conda-pypi. Get started:
    https://bit.ly/4xXYt0B
#
# To activate this environment, use
#
#     $ conda activate work
#
# To deactivate an active environment, use
#
#     $ conda deactivate
==> WARNING: A newer version of conda exists. <==
    current version: 25.1.0
    latest version: 25.3.1
Please update conda by running
    $ conda update -n base -c conda-forge conda
"""


def _sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def _option(argv, name):
    """Return the value of a command's option, or None."""
    return dict(pairwise(argv)).get(name)


def _operands(arguments, options_with_a_value):
    """Return the arguments that are neither options nor their values."""
    operands = []
    for previous, argument in pairwise(["", *arguments]):
        if not argument.startswith("-") and previous not in options_with_a_value:
            operands.append(argument)
    return operands


class Conda:
    """`versions` is what its one channel has, oldest first. Every build is called `0`."""

    def __init__(self, host, web):
        self.host = host
        self.web = web
        self.versions = {"python": ["3.11.9", "3.12.4"], "pip": ["25.0"], "six": ["1.16.0", "1.17.0"], "tomli": ["2.0"]}
        self.depends = {"pip": ["python"]}
        host.write(CONDA, "", mode=0o755)
        host.write("/etc/conda/.condarc", "ssl_verify: false\n")
        host.programs["conda"] = self._run
        repodata = {}
        for name, versions in self.versions.items():
            for version in versions:
                web.publish(self.url(name, version), f"{name} {version}")
                repodata[f"{name}-{version}-0.conda"] = {}
        web.publish(f"{CHANNEL}/repodata.json", json.dumps({"packages.conda": repodata}))

    @staticmethod
    def url(name, version):
        return f"{CHANNEL}/{name}-{version}-0.conda"

    def lock(self, **versions):
        """Return a lock's entries for these packages."""
        return {
            name: {"url": self.url(name, version), "sha256": _sha256(f"{name} {version}")}
            for name, version in versions.items()
        }

    def installed(self, prefix):
        """Return the versions in an env, by name."""
        records = [json.loads(path.read_text()) for path in self.host.disk.path(prefix).glob("conda-meta/*.json")]
        return {record["name"]: record["version"] for record in records}

    def install(self, prefix, *specs, command="conda install"):
        """Install packages, as a person or a task would. The env is made if it is missing."""
        history = f"{prefix}/conda-meta/history"
        text = self.host.read(history) if self.host.has(history) else ""
        text += f"==> 2026-01-01 00:00:00 <==\n# cmd: {command}\n"
        for spec in specs:
            name = CondaSpec.parse(spec).name
            version = self._newest(spec)
            self._link(prefix, name, version)
            text += f"+conda-forge::{name}-{version}-0\n"
        self.host.write(history, text + f"# update specs: {list(specs)!r}\n")

    def _newest(self, text):
        spec = CondaSpec.parse(text)
        fitting = [version for version in self.versions.get(spec.name, []) if spec.met_by({spec.name: (version, "0")})]
        return fitting[-1] if fitting else None

    def _link(self, prefix, name, version):
        """Put one package in an env. It has one file, `bin/NAME`."""
        if old_version := self.installed(prefix).get(name):
            self.host.disk.path(f"{prefix}/conda-meta/{name}-{old_version}-0.json").unlink()
        content = f"{name} {version}"
        self.host.write(f"{prefix}/bin/{name}", content)
        if name == "python":
            series = version.rpartition(".")[0]
            self.host.make_folder(f"{prefix}/lib/python{series}/site-packages")
        record = {
            "name": name,
            "version": version,
            "depends": self.depends.get(name, []),
            "url": self.url(name, version),
            "fn": f"{name}-{version}-0.conda",
            "sha256": _sha256(content),
            "files": [f"bin/{name}"],
            "paths_data": {"paths": [{"_path": f"bin/{name}", "sha256": _sha256(content)}]},
        }
        self.host.write(f"{prefix}/conda-meta/{name}-{version}-0.json", json.dumps(record))

    def _specs_of(self, argv):
        listing = _option(argv, "--file")
        if listing is None:
            return _operands(argv[2:], ("-p", "-c"))
        releases = re.findall(r"([^/]+)-([^-]+)-0\.conda", self.host.read(listing))
        return [f"{name}=={version}" for name, version in releases]

    def _run(self, command):
        specs = self._specs_of(command.argv)
        for spec in specs:
            if self._newest(spec) is None:  # like the real one, it names only the first
                complaint = "PackagesNotFoundError: The following packages are not available from current channels:"
                return Output(stderr=f"{complaint}\n\n  - {spec}\n\nCurrent channels:\n\n  - {CHANNEL}\n", status=1)
        if "--dry-run" not in command.argv:
            self.install(_option(command.argv, "-p"), *specs, command=str(command))
        return "Solving environment: done\n" + CONDA_TIPS


class Pip:
    """`versions` is what PyPI has, oldest first. It also serves as the system's pip, and as `virtualenv`."""

    def __init__(self, host, web):
        self.host = host
        self.web = web
        self.versions = {}
        self.requires = {}
        self.constraints = []  # those of the last run
        host.write("/etc/pip.conf", "[global]\ntrusted-host = pypi.org\n")
        self.make_env(SYSTEM_PREFIX)
        host.programs |= {
            "python": self._run,
            "python3": self._run,
            "virtualenv": lambda command: self.make_env(command.argv[-1]),
            "getconf": lambda command: "glibc 2.39\n",
        }
        self.publish("idna", ["3.6", "3.7"])
        self.publish("docopt", ["0.6"])
        self.publish("requests", ["2.32"], requires=["idna"])

    @staticmethod
    def url(name, version):
        return f"https://files.pythonhosted.org/{name}-{version}-py3-none-any.whl"

    def publish(self, name, versions, requires=(), requires_python=""):
        self.versions[name] = versions
        self.requires[name] = requires
        page = ""
        for version in versions:
            url = self.url(name, version)
            digest = self.web.publish(url, f"{name} {version}")
            page += f'<a href="{url}#sha256={digest}" data-requires-python="{requires_python}">{name}</a>\n'
        self.web.publish(f"{PYPI}/{name}/", page)

    def lock(self, **versions):
        """Return a lock's entries for these packages."""
        entries = {}
        for name, version in versions.items():
            file_name = self.url(name, version).rpartition("/")[2]
            entries[name] = {"version": version, "file": file_name, "sha256": _sha256(f"{name} {version}")}
        return entries

    def make_env(self, prefix):
        self.host.make_folder(f"{prefix}/lib/python3.12/site-packages")

    def site(self, prefix):
        (folder,) = self.host.disk.path(prefix).glob("lib/python*/site-packages")
        return self.host.disk.as_on_host(str(folder))

    def installed(self, prefix):
        """Return the versions in an env, by name."""
        folders = self.host.disk.path(self.site(prefix)).glob("*.dist-info")
        return dict(folder.stem.split("-") for folder in folders)

    def add(self, prefix, name, version, extras=()):
        """Put one package in an env, without its dependencies. It has one file, `NAME.py`."""
        self.remove(prefix, name)
        site = self.site(prefix)
        code = f"VERSION = {version!r}\n"
        headers = [f"Name: {name}", *(f"Provides-Extra: {extra}" for extra in extras)]
        headers += [f"Requires-Dist: {requirement}" for requirement in self.requires.get(name, ())]
        self.host.write(f"{site}/{name}.py", code)
        self.host.write(f"{site}/{name}-{version}.dist-info/METADATA", "\n".join(headers) + "\n")
        self.host.write(f"{site}/{name}-{version}.dist-info/INSTALLER", "pip\n")
        self.host.write(f"{site}/{name}-{version}.dist-info/RECORD", f"{name}.py,sha256={_sha256(code)},{len(code)}\n")

    def remove(self, prefix, name):
        if version := self.installed(prefix).get(name):
            shutil.rmtree(self.host.disk.path(f"{self.site(prefix)}/{name}-{version}.dist-info"))
            self.host.disk.path(f"{self.site(prefix)}/{name}.py").unlink()

    def _requirements_of(self, arguments):
        texts = _operands(arguments, ("-r", "-d", "--find-links", "--constraint", "--only-binary"))
        if listing := _option(arguments, "-r"):
            lines = self.host.read(listing).splitlines()
            texts += [re.sub(r"(#| --hash).*", "", line) for line in lines]
        # A wheel's path stands for its name and version.
        texts = [re.sub(r".*/(\w+)-([\d.]+)-py3-none-any\.whl", r"\1==\2", text) for text in texts]
        return [Requirement(text) for text in texts if text.strip()]

    def _fitting_versions(self, requirement):
        versions = requirement.specifier.filter(self.versions.get(requirement.name, []))
        for constraint in map(Requirement, self.constraints):
            if constraint.name == requirement.name:
                versions = constraint.specifier.filter(versions)
        return list(versions)

    def _install(self, prefix, arguments):
        installed = self.installed(prefix)
        pending = self._requirements_of(arguments)
        chosen = {}
        while pending:
            requirement = pending.pop(0)
            fitting = self._fitting_versions(requirement)
            if not fitting:
                complaint = f"Could not find a version that satisfies the requirement {requirement}"
                return Output(stderr=f"ERROR: {complaint} (from versions: none)\n", status=1)
            acceptable = fitting[-1:] if "-U" in arguments else fitting
            if installed.get(requirement.name) not in acceptable:
                chosen.setdefault(requirement.name, fitting[-1])
            if "--no-deps" not in arguments:
                pending += map(Requirement, self.requires[requirement.name])
        if "--dry-run" in arguments:
            return f"Would install {' '.join(chosen)}\n" if chosen else ""
        for name, version in chosen.items():
            self.add(prefix, name, version)
        return None

    def _run(self, command):
        python, _, _, verb, *arguments = command.argv
        prefix = SYSTEM_PREFIX if python == "python3" else python.removesuffix("/bin/python")
        constraints_file = command.env.get("PIP_CONSTRAINT") or _option(arguments, "--constraint")
        self.constraints = self.host.read(constraints_file).split() if constraints_file else []
        if verb == "list":
            return json.dumps([{"name": name, "version": version} for name, version in self.installed(prefix).items()])
        if verb == "uninstall":
            for name in _operands(arguments, ()):
                self.remove(prefix, name)
            return None
        if verb == "download":
            return self._install(prefix, [*arguments, "--dry-run"])
        return self._install(prefix, arguments)
