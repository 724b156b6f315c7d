"""The route to a host, as OpenSSH's own client works it out: `ssh -G` knows Include and Match."""

import getpass
import os
import re
import socket
import subprocess
from dataclasses import dataclass
from urllib.parse import urlsplit

from provision.model.errors import Unreachable
from provision.model.settings import Login

MAX_JUMPS = 8
# paramiko cannot honour these, so a host that has one of them is reached by the system's `ssh`.
_ONLY_IN_OPENSSH = (
    *("certificatefile", "pkcs11provider", "bindaddress", "bindinterface", "proxyusefdpass", "refuseconnection"),
    *("knownhostscommand", "revokedhostkeys", "verifyhostkeydns", "nohostauthenticationforlocalhost"),
)
_FAMILIES = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}


@dataclass(frozen=True)
class Algorithms:
    """What the config allows, in its order."""

    ciphers: tuple[str, ...]
    key_exchange: tuple[str, ...]
    macs: tuple[str, ...]
    host_keys: tuple[str, ...]
    user_keys: tuple[str, ...]
    least_rsa_bits: int


@dataclass(frozen=True)
class Hop:
    alias: str
    hostname: str
    port: int
    user: str
    identity_files: tuple[str, ...]
    identities_only: bool
    agent_socket: str | None
    known_hosts: tuple[str, ...]  # the user's; a new key goes in the first
    system_known_hosts: tuple[str, ...]
    key_name: str  # as known_hosts spells this host
    strict: str  # true, false, ask or accept-new
    hash_known_hosts: bool
    timeout: float
    proxy_command: str | None
    algorithms: Algorithms
    methods: frozenset[str]  # of logging in
    portless_key_name: str | None  # under which ssh looks next, if the port is not 22
    checks_address: bool
    may_ask: bool
    family: int
    forwarded_agent: str | None
    needs_openssh: bool = False
    has_master: bool = False


def openssh(*argv: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(argv, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
    except FileNotFoundError:
        raise Unreachable(f"`{argv[0]}` is not installed here", hint="install the OpenSSH client") from None


def _options(alias: str, arguments: list[str]) -> dict[str, list[str]]:
    result = openssh("ssh", "-G", *arguments, "--", alias)
    if result.returncode:
        raise Unreachable("ssh rejects the configuration", result.stderr.strip().splitlines()[:3])
    options: dict[str, list[str]] = {}
    for line in result.stdout.splitlines():
        key, _, value = line.partition(" ")
        options.setdefault(key, []).append(value)
    return options


def _algorithms(first: dict[str, str]) -> Algorithms:
    return Algorithms(
        ciphers=tuple(first["ciphers"].split(",")),
        key_exchange=tuple(first["kexalgorithms"].split(",")),
        macs=tuple(first["macs"].split(",")),
        host_keys=tuple(first["hostkeyalgorithms"].split(",")),
        # OpenSSH 8.5 renamed this option.
        user_keys=tuple((first.get("pubkeyacceptedalgorithms") or first["pubkeyacceptedkeytypes"]).split(",")),
        least_rsa_bits=int(first.get("requiredrsasize", 1024)),
    )


def _is_on(first: dict[str, str], option: str) -> bool:
    return first.get(option, "no") not in ("no", "false")


def _methods(options: dict[str, list[str]], first: dict[str, str]) -> frozenset[str]:
    switches = {"publickey": "pubkeyauthentication"}
    if first.get("numberofpasswordprompts") != "0":
        switches |= {"password": "passwordauthentication", "keyboard-interactive": "kbdinteractiveauthentication"}
    preferred = options.get("preferredauthentications", [",".join(switches)])[0].split(",")
    return frozenset(method for method, switch in switches.items() if _is_on(first, switch) and method in preferred)


def _hop(alias: str, options: dict[str, list[str]]) -> Hop:
    first = {key: values[0] for key, values in options.items() if values[0] != "none"}
    hostname, port, user = first["hostname"], first["port"], first["user"]
    tokens = {"h": hostname, "p": port, "r": user, "n": alias, "d": os.path.expanduser("~"), "%": "%"}

    def expand(text: str) -> str:
        return re.sub(
            "%(.)",
            lambda found: getpass.getuser() if found[1] == "u" else tokens.get(found[1], found[0]),
            text,
        )

    def paths(*texts: str) -> tuple[str, ...]:
        return tuple(os.path.expanduser(expand(text)) for text in texts)

    def path_list(key: str) -> tuple[str, ...]:
        # ssh prints these unquoted, so a space separates only where a new path starts.
        return paths(*re.split(r" (?=[/~%.])", first[key])) if key in first else ()

    def socket_at(text: str) -> str | None:
        if text == "SSH_AUTH_SOCK" or text.startswith("$"):
            return os.environ.get(text.strip("${}"))
        return None if text == "none" else paths(text)[0]

    agent_socket = socket_at(options.get("identityagent", ["SSH_AUTH_SOCK"])[0])
    forwarded_agent = None
    if _is_on(first, "forwardagent"):
        forwarded_agent = agent_socket if first["forwardagent"] == "yes" else socket_at(first["forwardagent"])
    is_named_by_address = "hostkeyalias" not in first
    is_direct = "proxycommand" not in first and "proxyjump" not in first
    return Hop(
        alias=alias,
        hostname=hostname,
        port=int(port),
        user=user,
        identity_files=paths(*options.get("identityfile", [])),
        identities_only=first.get("identitiesonly") == "yes",
        agent_socket=agent_socket,
        known_hosts=path_list("userknownhostsfile"),
        system_known_hosts=path_list("globalknownhostsfile"),
        key_name=first.get("hostkeyalias") or (hostname if port == "22" else f"[{hostname}]:{port}"),
        strict=first.get("stricthostkeychecking", "ask"),
        hash_known_hosts=first.get("hashknownhosts") == "yes",
        timeout=float(first.get("connecttimeout", 0)) or 20,
        proxy_command=expand(first["proxycommand"]) if "proxycommand" in first else None,
        algorithms=_algorithms(first),
        methods=_methods(options, first),
        portless_key_name=hostname if is_named_by_address and port != "22" else None,
        checks_address=_is_on(first, "checkhostip") and is_direct,
        may_ask=not _is_on(first, "batchmode"),
        family=_FAMILIES.get(first.get("addressfamily", ""), socket.AF_UNSPEC),
        forwarded_agent=forwarded_agent,
        needs_openssh=any(_is_on(first, option) for option in _ONLY_IN_OPENSSH),
        has_master="controlpath" in first,
    )


def _route(alias: str, arguments: list[str], config: list[str], depth: int) -> list[Hop]:
    if depth > MAX_JUMPS:
        raise Unreachable(f"ProxyJump goes round in a circle at {alias}", hint="set `ProxyJump none` for it")
    options = _options(alias, [*config, *arguments])
    jumps = options.get("proxyjump", ["none"])[0]
    if jumps == "none":
        return [_hop(alias, options)]
    before, _, last = jumps.rpartition(",")
    jump = urlsplit(last if "://" in last else "ssh://" + last)
    name = re.sub(r":\d+$", "", jump.netloc.rpartition("@")[2]).strip("[]")
    flags = {"-l": jump.username, "-p": jump.port, "-J": before}
    jump_arguments = [word for flag, value in flags.items() if value for word in (flag, str(value))]
    return [*_route(name, jump_arguments, config, depth + 1), _hop(alias, options)]


def _config(login: Login, config_file: str | None) -> list[str]:
    if "-F" in login.ssh_args[:-1]:  # a jump host is looked up in the same file
        config_file = os.path.expanduser(login.ssh_args[login.ssh_args.index("-F") + 1])
    return ["-F", config_file] if config_file else []


def login_arguments(login: Login, config_file: str | None) -> list[str]:
    flags = {"-p": login.port, "-l": login.user, "-i": login.key_file}
    given = [word for flag, value in flags.items() if value for word in (flag, str(value))]
    return [*_config(login, config_file), *given, *login.ssh_args]


def route_to(login: Login, config_file: str | None) -> list[Hop]:
    """The jump hosts in order, then the host."""
    return _route(login.address, login_arguments(login, config_file), _config(login, config_file), 0)
