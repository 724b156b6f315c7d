"""All that `doctor` has read from one host. The diagnosis follows from this alone, and `--report` saves it.

A field that is added later needs a default, so that older reports can still be judged.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from provision.model.diagnosis import DeviceNode, Evidence
from provision.model.facts import Facts, InstalledEnv

PACKAGES = "packages"  # the subject of the trial that imports an env's other packages
CUDA = "CUDA"  # the subject of the trial that starts CUDA in a login shell


@dataclass(frozen=True)
class Result:
    """One line of a check."""

    status: Literal["ok", "failed", "skipped", "unproven"]
    text: str


@dataclass(frozen=True)
class Outcome:
    """How one run of a check went, and which files it really loaded."""

    results: tuple[Result, ...] = ()
    exit_status: int = 0  # negative for a signal
    log: str = ""  # the end of what it wrote to standard error
    modules: dict[str, str] = field(default_factory=dict)  # the file of each top-level module that is not Python's own
    libraries: tuple[str, ...] = ()  # those that were still loaded at the end
    looked_up: dict[str, str] = field(default_factory=dict)  # after a failure: the loader's file for each name, or ""

    def texts(self, status: str) -> list[str]:
        return [result.text for result in self.results if result.status == status]

    @property
    def failure(self) -> str:
        """The first thing that failed, or "" if nothing did."""
        return next(iter(self.texts("failed")), "")


@dataclass(frozen=True)
class Culprit:
    """A difference between the user's surroundings and clean ones. The check fails with it, and passes without."""

    kind: Literal["variable", "python", "alias", "folder", "limit", "user site", "home"]
    name: str = ""  # of the variable, or ulimit's option
    value: str = ""  # for a list of folders, only the entry that is at fault
    is_one_entry: bool = False
    origins: tuple[str, ...] = ()  # where it is set: `FILE:LINE`, BY_CONDA or BY_TERMINAL


BY_CONDA = "conda's settings for the env"
BY_TERMINAL = "this terminal"


@dataclass(frozen=True)
class Cure:
    """A change with which a failed check has passed: a variable, or with no name, leaving out the other frameworks."""

    name: str = ""
    value: str = ""


@dataclass(frozen=True)
class Trial:
    """One check, run as the user would run it."""

    subject: str  # a framework's name, PACKAGES or CUDA
    outcome: Outcome
    culprits: tuple[Culprit, ...] = ()
    cure: Cure | None = None
    is_intermittent: bool = False  # it failed, and then passed with nothing changed


class Owner(NamedTuple):
    """A package, as the owner of a file."""

    installer: str  # pip or conda
    name: str
    version: str

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


@dataclass(frozen=True)
class Damage:
    package: Owner
    path: str  # its first damaged file
    kind: Literal["missing", "cut short", "unreadable"]
    count: int


@dataclass(frozen=True)
class SharedFile:
    """A file to which two packages have each written their own content."""

    first: Owner
    second: Owner
    path: str


@dataclass(frozen=True)
class Inspection:
    """What an env's records and folders say. `owners` and `damaged` are read only after a failure."""

    shared: tuple[SharedFile, ...] = ()
    owners: dict[str, Owner] = field(default_factory=dict)  # by the path of each file that the failure involves
    damaged: tuple[Damage, ...] = ()
    own_files: tuple[str, ...] = ()  # its CUDA libraries, and the libdevice of its wheels
    lacks_python_headers: bool = False
    forbids_programs: bool = False  # it is on a file system that is mounted noexec
    real_python: str = "/usr/bin/python3"  # the file that its `python3` leads to


@dataclass(frozen=True)
class Shell:
    """What a shell has, as far as it matters to CUDA and pip."""

    is_up: bool = True  # no start-up file has replaced or ended it
    waits: bool = False  # it is not up, since a start-up file has not finished in time
    stops_at: str = ""  # if it is not up, the file and line of its last command
    next_shell: str = ""  # the shell that this command starts, if it starts one
    errexit_at: str = ""  # the place of a `set -e`, if that is what has ended it
    syntax_error: str = ""  # in a start-up file
    error: str = ""  # why the env could not be activated, or the shell could not be started
    programs: dict[str, str] = field(default_factory=dict)  # the path of python, pip, nvcc and others
    variables: dict[str, str] = field(default_factory=dict)
    origins: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of variables and folders, where they matter
    locked_memory: str = "unlimited"  # its limit, in KiB
    proxies_localhost: bool = False  # it names a proxy, and no_proxy does not exempt this host


@dataclass(frozen=True)
class EnvReading:
    label: str
    prefix: str
    installed: InstalledEnv
    conda: str | None = None  # the installation that it belongs to
    is_required: bool = False  # provision made it, or the inventory or the user names it
    declared_frameworks: tuple[str, ...] = ()  # those whose build the inventory chooses
    by_name: Shell | None = None  # the shell in which activating it as a user would has failed, if it has
    shell: Shell = Shell()  # with the env activated
    pip_runs_in: str = ""  # the Python that `pip` starts in that shell
    compiling: Outcome | None = None  # how nvcc did there, if activation changes which compilers are used
    trials: tuple[Trial, ...] = ()
    inspection: Inspection = Inspection()


@dataclass(frozen=True)
class PipSetting:
    """A setting of pip's that is in force."""

    name: str
    value: str
    origin: str  # `FILE:LINE`, or BY_TERMINAL
    why_dead: str = ""  # for an index or a proxy that does not answer


@dataclass(frozen=True)
class TerminalLine:
    """A start-up line that runs only in a terminal. It either starts another shell or sets a variable."""

    place: str
    shell: str = ""
    variable: str = ""


@dataclass(frozen=True)
class AccountReading:
    name: str
    shell: Shell = Shell()
    profile_skips_bashrc: str = ""  # the login's start-up file, if .bashrc gives conda or nvcc and a login does not
    cuda: Trial | None = None
    device_nodes: tuple[DeviceNode, ...] = ()
    compilers: dict[str, str] = field(default_factory=dict)  # the version of each nvcc, by its path
    compiling: Outcome | None = None  # how the shell's nvcc did
    free_space: dict[str, int] = field(default_factory=dict)  # the bytes in the home and the temporary folder
    missing_tmpdir: str = ""
    unwritable_caches: tuple[str, ...] = ()
    build_leftovers: tuple[str, ...] = ()  # stale locks and empty records in the compilers' caches
    gcc: str = ""  # the version of the login shell's
    noexec_folders: tuple[str, ...] = ()  # those of the two from which no program can be run
    cudnn_files: tuple[str, ...] = ()
    pip_settings: tuple[PipSetting, ...] = ()
    envs: tuple[EnvReading, ...] = ()
    env_names: tuple[str, ...] = ()  # of all that it has, if one is missing
    missing_envs: dict[str, bool] = field(default_factory=dict)  # whether the inventory has each
    own_shell: str = "bash"  # the name of its login shell
    terminal_lines: tuple[TerminalLine, ...] = ()

    @property
    def tried_shell(self) -> str:
        return "zsh" if self.own_shell == "zsh" else "bash"


@dataclass(frozen=True)
class NamedCheck:
    """A check of a toolkit, or any other of the inventory's."""

    name: str
    outcome: Outcome
    account: str = ""  # set if it ran in that account's shell
    is_users_own: bool = False


@dataclass(frozen=True)
class Readings:
    facts: Facts
    evidence: Evidence
    wants_gpu: bool = True
    driver: Outcome | None = None  # None where there is no card to check
    cards: Outcome | None = None
    toolkits: tuple[NamedCheck, ...] = ()
    accounts: tuple[AccountReading, ...] = ()
    unread_accounts: tuple[str, ...] = ()
    other_checks: tuple[NamedCheck, ...] = ()
    why_no_checks: str = ""  # why the inventory's checks could not be worked out
