"""Replaces the names and addresses in a host's readings. A name gets the same pseudonym wherever it stands.

A folder's name is kept only if it is known to be a common one, since a list of what is private cannot be whole.
"""

import re
import sys
from collections.abc import Iterable, Iterator

from provision.doctor.readings import Readings
from provision.model.secrets import mask
from provision.stack.frameworks.registry import framework_packages

_PUBLIC_SITES = re.compile(r"(.*\.)?(nvidia\.com|pytorch\.org|tensorflow\.org|pypi\.org|python\.org|numpy\.org)")
_URL = re.compile(r"\b([a-z][a-z+]*)://([^/\s'\"),]+)([^\s'\"),]*)")
_PATH = re.compile(r"(?<![\w.:/~-])~?(?:/[^/\s:;,'\"()<>`]+)+|(?<=:)(?:/[^/\s:;,'\"()<>`]+)+")
# What is below these is the system's or a package's own.
_PUBLIC_TREE = re.compile(
    r"/(dev|proc|sys|boot|lib|lib64|bin|sbin|usr/(?!local)\w+|var/lib/dkms)/|/usr/local/cuda[\d.-]*/"
)
_QUOTED_PATH = re.compile(r"""(?<=["'])/[^"'\n]*""")
_ONLY_PATHS = re.compile(r":?/(?!.* /|.*: ).*")  # one path, or a list of them with colons
_COMMON_WORDS = frozenset(
    """
    ~ home root usr local opt etc var tmp mnt srv data scratch share src bin sbin lib lib32 lib64 include env envs base
    stubs compat targets extras CUPTI nvvm nvcc pip pip3 site-packages dist-packages lib-dynload shims versions venv
    wsl provision users ubuntu user admin environment activate xdg pip.conf ld.so.conf bash.bashrc profile env.sh
    x86_64-linux x86_64-linux-gnu aarch64-linux-gnu sbsa-linux __init__.py video render localhost
    activate.d profile.d ld.so.conf.d modprobe.d sources.list.d rules.d udev apt conda-shared conda-users conda-meta
    .local .config .cache .pip .nv .keras .triton .bashrc .bash_profile .bash_login .profile .venv .pyenv .conda
    zsh zshenv zprofile zshrc zlogin .zshenv .zprofile .zshrc .zlogin
    ok failed skipped unproven variable folder limit alias missing unreadable packages
    """.split()  # noqa: SIM905
)
_COMMON_PATTERNS = re.compile(
    r"(python|cuda|nvidia)[\d.-]*|(ana|mini|micro)?(conda|forge|mamba|mambaforge)\d?|\d{1,2}\.\d{1,2}(\.\d+)?"
    r"|lib[\w+-]+\.so[.\d]*|name\d+"
)
_IDENTIFIERS = (
    (re.compile(r"\b(GPU|MIG)-[0-9a-f]{8}[0-9a-f-]*"), r"\1-UUID"),
    (re.compile(r"(?i)(serial number( is|:)) *\w+"), r"\1 SERIAL"),
    (re.compile(r"\b(name=|client ')[^\s,']+"), r"\1PROGRAM"),  # in the kernel's log
    (re.compile(r"\b(enx|wlx)[0-9a-f]{12}\b"), r"\1ADDRESS"),  # an interface that is named after its address
    (re.compile(r"[\w.+-]+@[\w-]+(\.[\w-]+)*"), "ADDRESS"),
    (re.compile(r"(?i)\b([0-9a-f]{2}:){5}[0-9a-f]{2}\b"), "ADDRESS"),
    (
        re.compile(r"(?i)(?<![\w:])(([0-9a-f]{1,4}:){7}[0-9a-f]{1,4}|([0-9a-f]{1,4}:)+(:[0-9a-f]{1,4})+)(?![\w:])"),
        "ADDRESS",
    ),
    (
        re.compile(r"\b([\w-]+\.){2,}(com|org|net|edu|gov|int|io|ai|local|internal|lan|corp|uk|de|fr|cn|jp|ch)\b"),
        "SITE",
    ),
)
# A version such as cuDNN's 9.1.0.70 looks just like an address, so those that the env's records have are spared.
_IPV4 = re.compile(r"(?<![\w.=+-])(\d{1,3}\.){3}\d{1,3}(?!\.?\w)|(?<=\w=)(\d{1,3}\.){3}\d{1,3}(?!\.?\w)")


def _is_common(name: str) -> bool:
    module = name.removesuffix(".py")
    if module in sys.stdlib_module_names or module in framework_packages() or module == "numpy":
        return True
    return name in _COMMON_WORDS or bool(_COMMON_PATTERNS.fullmatch(name))


def _names_in(readings: Readings) -> Iterator[str]:
    """Yield the names of the host, its accounts, their envs, and the packages that came from no index."""
    facts = readings.facts
    yield from (facts.hostname, facts.hostname.partition(".")[0], facts.login, *facts.accounts)
    yield from readings.unread_accounts
    yield from (node.group for node in readings.evidence.device_nodes)
    for account in readings.accounts:
        yield from account.missing_envs
        yield from (name for name in account.env_names if "/" not in name)
        for env in account.envs:
            if "/" not in env.label:
                yield env.label
            for package in env.installed.origins:
                yield from (package, package.replace("-", "_"))


def _folders_with_spaces(texts: Iterable[str]) -> Iterator[str]:
    """Yield such folders from where a path's end is certain, so that they are recognised in a sentence too."""
    for text in texts:
        for path in [text] if _ONLY_PATHS.fullmatch(text) else _QUOTED_PATH.findall(text):
            yield from (name for name in re.split("[/:]", path) if " " in name)


class Pseudonyms:
    def __init__(self, readings: Readings, texts: Iterable[str], other_names: Iterable[str]) -> None:
        """`texts` are all those of the readings, and `other_names` are those that the host is reached by."""
        self._given: dict[str, str] = {}
        self._versions: set[str] = set()
        for account in readings.accounts:
            for env in account.envs:
                self._versions.update(env.installed.pip.values())
                self._versions.update(version for version, _ in env.installed.conda.values())

        names = {*other_names, *_names_in(readings), *_folders_with_spaces(texts)}
        longest_first = sorted((name for name in names if name and not _is_common(name)), key=len, reverse=True)
        any_of_them = "|".join(map(re.escape, longest_first)) or "$^"
        self._private_word = re.compile(rf"(?<![A-Za-z0-9])({any_of_them})(?![A-Za-z0-9])")

    def _for(self, name: str) -> str:
        return self._given.setdefault(name, f"name{len(self._given) + 1}")

    def _in_path(self, path: re.Match[str]) -> str:
        if _PUBLIC_TREE.match(path.group() + "/"):
            return path.group()
        parts = path.group().split("/")
        for index, part in enumerate(parts):
            if part.endswith("-packages"):
                break
            name = part.rstrip(".")  # the path may end a sentence
            if name and not _is_common(name):
                parts[index] = part.replace(name, self._for(name))
        return "/".join(parts)

    def _in_url(self, url: re.Match[str]) -> str:
        scheme, site, path = url.groups()
        if _PUBLIC_SITES.fullmatch(site):
            return f"{scheme}://{site}{path.partition('?')[0]}"
        repository = "".join(re.findall(r"/compute/cuda/repos/.*", path))  # a mirror of NVIDIA's stays recognisable
        return f"{scheme}://{self._for(site)}{repository}"

    def _in_address(self, address: re.Match[str]) -> str:
        return address.group() if address.group() in self._versions else "ADDRESS"

    def _outside_urls(self, text: str) -> str:
        text = _IPV4.sub(self._in_address, text)
        for pattern, replacement in _IDENTIFIERS:
            text = pattern.sub(replacement, text)
        text = self._private_word.sub(lambda word: self._for(word.group()), text)
        return _PATH.sub(self._in_path, text)

    def in_text(self, text: str) -> str:
        if text.startswith("<nvidia_smi_log"):  # it has been cut down to figures already
            return text
        text = mask(text)
        pieces = []
        position = 0
        for url in _URL.finditer(text):
            pieces += [self._outside_urls(text[position : url.start()]), self._in_url(url)]
            position = url.end()
        return "".join(pieces) + self._outside_urls(text[position:])
