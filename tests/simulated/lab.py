"""A user's folder and its simulated hosts, with the command line run in this process."""

import contextlib
import io
import re
import signal
import time
from pathlib import Path
from types import SimpleNamespace

from provision.cli.main import main
from provision.engine import reboot
from provision.engine.early_logins import EarlyLogins
from provision.model import secrets
from provision.transport.connector import Connector
from tests.project import Project, Result
from tests.simulated.host import SimulatedAgent, SimulatedHost


def _captured():
    return io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)


class Lab(Project):
    """It starts with one host, `box`, whose only role is `mine`. Tasks run as root unless they say otherwise."""

    def __init__(self, folder, monkeypatch):
        super().__init__(Path(folder) / "project")
        self.folder.mkdir()
        self.hosts = {}
        self.box = self.add_host("box")
        self.variables()
        self._monkeypatch = monkeypatch
        monkeypatch.chdir(self.folder)
        for name in ("XDG_STATE_HOME", "XDG_CACHE_HOME"):
            monkeypatch.setenv(name, self.env[name])
        monkeypatch.setenv("COLUMNS", "120")
        monkeypatch.setattr(Connector, "route", lambda connector, login: [])
        monkeypatch.setattr(Connector, "connect", lambda _, login, route: SimulatedAgent(self.hosts[login.name]))
        # A simulated disk changes this process's environment while it works, so it must not work in the background.
        monkeypatch.setattr(EarlyLogins, "start", lambda early_logins, logins: None)
        monkeypatch.setattr(reboot, "time", SimpleNamespace(monotonic=time.monotonic, sleep=lambda seconds: None))

    def add_host(self, name):
        self.hosts[name] = SimulatedHost(name, self.folder.parent / name)
        return self.hosts[name]

    def variables(self, **variables):
        """Write the inventory anew, with every host and these variables."""
        self.inventory(*self.hosts, **{"roles": ["mine"], "ansible_become": True, **variables})

    def run(self, command, *arguments, inventory="inventory.yaml", expect=0, stdin=""):
        for host in self.hosts.values():
            host.round_trips.clear()
        # A real run is a new process, which knows no secrets yet.
        self._monkeypatch.setattr(secrets, "_known", type(secrets._known)())
        self._monkeypatch.setattr("sys.stdin", io.StringIO(stdin))
        out, err = _captured(), _captured()
        on_interrupt = signal.getsignal(signal.SIGINT)
        try:
            with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
                code = main([command, *([] if inventory is None else [str(inventory)]), *arguments])
        finally:
            signal.signal(signal.SIGINT, on_interrupt)
        result = Result(code, *(self._steady(stream.buffer.getvalue().decode()) for stream in (out, err)))
        assert "fault in provision" not in result.out + result.err, self.logs()[-3000:]
        assert expect is None or code == expect, f"{result.out[-3000:]}\n{result.err[-3000:]}"
        return result

    def _steady(self, text):
        """Take out what differs from run to run, so that output can be compared with a snapshot."""
        text = text.replace(str(self.folder), "PROJECT")
        text = re.sub(r"PROJECT/state/provision/logs/[\w.-]+\.log", "LOG", text)
        return re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d \w+ by [\w.-]+@[\w.-]+", "TIME by SOMEONE", text)

    def plan(self, *arguments, **options):
        """Return the plan as a user reads it."""
        return self.run("plan", *arguments, **options).out

    def error(self, command="plan", *arguments, expect=1):
        """Return the error as a user reads it."""
        return self.run(command, *arguments, expect=expect).err

    def converge(self, *arguments):
        """Apply, check that a second apply finds nothing to do, and return the first one's result."""
        result = self.apply(*arguments)
        self.assert_converged()
        return result
