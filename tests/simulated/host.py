"""A host that answers the controller's calls in process. Its files are real, and its programs are Python functions."""

import json
import os
import shlex
from dataclasses import dataclass, field

from provision.model.errors import Unreachable
from provision.remote.agent import attempt
from provision.remote.wire import Failure
from provision.transport.client import Agent
from tests.simulated.disk import IDS, Disk, home_of
from tests.simulated.facts import fact_operations

KERNEL = "6.8.0-50-generic"
RTX_4090 = "0x2684"
OS_RELEASE = 'ID=ubuntu\nVERSION_ID="24.04"\nVERSION_CODENAME=noble\n'


@dataclass
class Output:
    """What a simulated program answers. A program may also return just its standard output, or None."""

    stdout: str = ""
    stderr: str = ""
    status: int = 0


@dataclass
class Command:
    """A command that the host was asked to run."""

    argv: list
    account: str
    env: dict = field(default_factory=dict)
    stdin: str = ""
    script: str | None = None
    cwd: str | None = None
    is_job: bool = False  # the controller ran it as a change

    def __str__(self):
        return self.script or shlex.join(self.argv)


class SimulatedHost:
    """Ubuntu 24.04 with no GPU, where `lab` logs in and may use sudo.

    A test changes the attributes, adds functions to `programs`, or replaces an operation of the agent in `operations`.
    """

    def __init__(self, name, folder):
        self.name = name
        self.disk = Disk(folder)
        self.has_sudo = True
        self.is_reachable = True
        self.accounts = ["root", "lab", "ann"]
        self.cards = []  # PCI device ids
        self.packages = {"base-files": "13ubuntu10"}  # versions by name
        self.gpu_jobs = {}  # commands by pid
        self.logged_in = []
        self.peoples_work = {}  # commands by pid
        self.free_bytes = 10**12
        self.boots = 1
        self.kernels = {"running": KERNEL, "next": KERNEL, "newest": KERNEL, "best": KERNEL, "installed": [KERNEL]}
        self.commands = []  # all that have run
        self.round_trips = []  # the calls of each
        self.programs = {
            "true": lambda command: None,
            "false": lambda command: Output(status=1),
            "echo": lambda command: " ".join(command.argv[1:]) + "\n",
            "cat": self._cat,
            "touch": lambda command: self.write(command.argv[1], ""),
            "test": lambda command: Output(status=int(not self.has(command.argv[2]))),
            "dpkg-query": self._dpkg_query,
            "nvidia-smi": self._nvidia_smi,
            "systemctl": self._systemctl,
            "who": lambda command: "".join(f"{name} pts/0\n" for name in self.logged_in),
        }
        self.operations = {
            "machine": lambda: {"name": self.name, "arch": "x86_64", "glibc": "2.39", "cpus": 8},
            **fact_operations(self),
            "boot": lambda: {"id": self.boot_id},
            "kernels": lambda: {"lacks": {}, "boot_id": self.boot_id, **self.kernels},
            "account": self._account,
            "account_variables": lambda name: {"HOME": home_of(name), "USER": name},
            "pci_devices": self._pci_devices,
            "filesystems": lambda paths: [{"mount": "/", "free": self.free_bytes} for _ in paths],
            "closed_to_others": self._closed_to_others,
            "peoples_processes": lambda: [{"pid": pid, "command": text} for pid, text in self.peoples_work.items()],
            "virtualenvs_in_home": lambda seconds: {"owners": {}, "unfinished": []},
            "virtualenvs_outside_homes": lambda seconds: {"owners": {}, "unfinished": []},
            "local_accounts": lambda: {"users": [], "groups": {}, "usual_home_mode": "0750"},
            "wiped_among": lambda paths: [],
            "leftovers": lambda **_: {"places": [], "checkouts": {}, "kept": [], "unreadable": [], "unfinished": []},
            "changed_since_reload": lambda: [],
            "holders": lambda paths: [],
            "processes_in": lambda prefix: [],
            "lost_package_files": lambda patterns: {},
            "lock": lambda holder, folder: self.make_folder(folder, 0o700),
            "end_downloads": lambda **options: {},
        }
        for folder in ("/tmp", "/opt", "/etc", "/usr/local", *map(home_of, IDS)):
            self.make_folder(folder)
        self.write("/etc/os-release", OS_RELEASE)

    @property
    def boot_id(self):
        return f"{self.name}-boot-{self.boots}"

    @property
    def jobs(self):
        """The commands that were run as changes, as text."""
        return [str(command) for command in self.commands if command.is_job]

    def commands_run(self, program):
        return sum(command.argv[0] == program for command in self.commands)

    def make_folder(self, path, mode=0o755):
        self.disk.path(path).mkdir(mode, parents=True, exist_ok=True)

    def write(self, path, content, mode=0o644):
        file = self.disk.path(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)  # a copy that is kept for a rollback may be a hard link to it
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        file.chmod(mode)

    def read(self, path):
        return self.disk.path(path).read_text()

    def has(self, path):
        return os.path.lexists(self.disk.path(path))

    def mode(self, path):
        return self.disk.path(path).stat().st_mode & 0o7777

    def _cat(self, command):
        path = command.argv[1]
        if not self.has(path):
            return Output(stderr=f"cat: {path}: No such file or directory\n", status=1)
        return self.read(path)

    def _dpkg_query(self, command):
        return "".join(f"ii \t{name}\t{version}\t\n" for name, version in self.packages.items())

    def _nvidia_smi(self, command):
        if command.argv[1].startswith("--query-compute-apps"):
            return "".join(f"{pid}, {text}\n" for pid, text in self.gpu_jobs.items())
        return Output(stderr="no driver is loaded\n", status=9)

    def _systemctl(self, command):
        if "reboot" in command.argv or "reboot.target" in command.argv:
            self.boots += 1
            self.kernels["running"] = self.kernels["next"]
            return None
        return "running\n"

    def _account(self, name):
        if name not in self.accounts:
            return None
        home = home_of(name)
        return {"home": home, "real_home": home, "home_exists": self.has(home), "shell": "/bin/bash", "group": name}

    def _pci_devices(self, vendor):
        if vendor != "0x10de":
            return []
        return [
            {"address": f"0000:0{number}:00.0", "device": device, "class": "0x030000", "driver": None}
            for number, device in enumerate(self.cards, 1)
        ]

    def _closed_to_others(self, paths):
        return [path for path in paths if self.has(path) and not self.mode(path) & 0o004]

    def _run(self, command):
        self.commands.append(command)
        argv = shlex.split(command.script) if command.script else command.argv
        program = self.programs.get(argv[0]) or self.programs.get(os.path.basename(argv[0]))
        if program is None:
            return Output(stderr=f"{argv[0]}: No such file or directory", status=127)
        output = program(Command(**{**vars(command), "argv": argv}))
        return output if isinstance(output, Output) else Output(output or "")

    def _job(self, on_event, argv, user, env, cwd, stdin, script, **options):
        output = self._run(Command(argv, user, env, stdin, script, cwd, is_job=True))
        on_event({"lines": (output.stdout + output.stderr).splitlines()})
        return vars(output)

    def answer(self, name, arguments, account, on_event):
        """Carry out one operation of the agent."""
        if account not in self.accounts:
            raise Failure(f"there is no account `{account}`")
        if name in self.operations:
            return self.operations[name](**arguments)
        if name == "run":
            return vars(self._run(Command(arguments["argv"], account, arguments.get("env") or {})))
        if name == "run_probe":
            command = Command(arguments["argv"], account, arguments["env"], arguments["stdin"], arguments["script"])
            return vars(self._run(command))
        if name == "run_job":
            return self._job(on_event, **arguments)
        function = self.disk.operation_named(name)
        if function is None:
            raise Failure(f"the simulated host has no operation `{name}`; add it to `operations`")
        return self.disk.run(function, arguments, account)


class SimulatedAgent(Agent):
    """The controller's end of a connection to a simulated host."""

    def __init__(self, host):
        if not host.is_reachable:
            raise Unreachable("cannot connect: Connection refused")
        self.host = host
        self.login = "lab"
        self.is_root = host.has_sudo
        self.python = "/usr/bin/python3"
        self.working_folder = home_of("lab")
        self.sudo_error = "" if host.has_sudo else "sudo: a password is required"

    def _answer(self, call, on_event):
        if not self.host.is_reachable:
            raise Unreachable("the connection was lost")
        account = call.account or ("root" if self.is_root else self.login)
        arguments = json.loads(json.dumps(call.args))
        if call.stream is not None:
            arguments["stream"] = call.stream
        result = attempt(self.host.answer, call.op, arguments, account, on_event)
        if "error" in result:
            result["error"] = self.host.disk.as_on_host(result["error"])
        return json.loads(json.dumps(result))

    def batch(self, calls, on_event=None, one_by_one=False, seconds=None, in_any_order=False):
        self.host.round_trips.append(list(calls))
        results = []
        for call in calls:
            results.append(self._answer(call, on_event))
            if one_by_one:
                on_event({"result": results.pop()})
        return results

    def close(self):
        pass
