"""Keeps passwords and tokens out of everything that is shown or logged. All output passes through `mask`."""

import base64
import json
import re
import threading
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote

from provision.model.values import Template, as_typed

MASK = "***"
SHORTEST_SECRET = 3

# The second form is a password with a bare `/`, which shows as a port that is no number.
_URL_CREDENTIALS = re.compile(r"(?<=://)(?:[^/\s@]+(?:@[^/\s@]+)*|[\w.%+-]*:(?!\d+/)[^\s@'\"]+)@")
_CONDA_TOKEN = re.compile(r"(?<=/t/)[\w-]{16,}")
_QUERY = re.compile(
    r"(://[^\s?'\"]*)\?(?=[^\s#'\"]*?(?:token|key|sig|secret|password|credential|auth)[\w-]*=)[^\s#'\"]*", re.I
)


def redact(text: str) -> str:
    """Mask the credentials in URLs. The result depends on nothing else, so it may be stored and compared."""
    return _QUERY.sub(r"\1?***", _CONDA_TOKEN.sub("***", _URL_CREDENTIALS.sub("***@", text)))


def without_credentials(url: str) -> str:
    return _QUERY.sub(r"\1", re.sub(r"(?<=://)[^/\s]*@|/t/[\w-]{16,}(?=/)", "", url))


_PASSWORD_WORDS = {"pass", "passwd", "password", "passwords", "passphrase", "pw"}
_SECRET_WORDS = {"secret", "secrets", "token", "tokens", "apikey", "credential", "credentials", "authorization"}
_SECRET_WORDS |= _PASSWORD_WORDS
_KEYS_FOR_ALL_TO_SEE = {"public", "pub", "host", "gpg", "apt", "repo", "sort", "cache", "primary", "authorized"}
# A name that ends in one of these says something about a secret, and does not hold it.
_ABOUT_A_SECRET = {"file", "path", "dir", "url", "name", "user", "username", "host", "port", "length", "type"}
_ABOUT_A_SECRET |= {"version", "sha256", "md5", "commit", "index", "authentication", "days"}
_NOT_A_SECRET = re.compile(r"(?i)true|false|yes|no|none|null|omit|[\d*]+(\.[\w*]+)+|\$\{?\w+\}?|\{\{.*|\*+")
_VALUE = r"""(?P<value>"[^"\n]+"|'[^'\n]+'|[^\s"'=`][^\s"'`]{0,4000})"""
_ASSIGNMENTS = [
    re.compile(r"(?<![\w.-])(?P<name>[\w.-]{2,60}) ?= ?" + _VALUE),
    re.compile(r"(?<![\w-])--(?P<name>password|token|api-key|secret) (?!-)" + _VALUE),
    re.compile(r"""(?m)(?:^[-+ \t]*|[{,] ?)["']?(?P<name>[\w.-]{2,60})["']?: (?=["']|\S+ *(?:$|[,}#]))""" + _VALUE),
    re.compile(r"(?i)(?P<name>authorization): (?:bearer|basic|token) " + _VALUE),
    re.compile(r"""(?:-H|--header)[ =]?["'](?P<name>(?!(?i:authorization))[\w-]{2,60}): ?""" + _VALUE),
    re.compile(r"\blogin \S+\s[-+\s]*(?P<name>password) " + _VALUE),  # .netrc
]
_MAY_NAME_A_SECRET = re.compile(r"(?i)pass|pw|secret|token|key|credential|authorization|vault|_pat|webhook")
# Programs that take a secret under no telling name.
_SECRET_ARGUMENT = re.compile(
    r"(?P<before>\bcurl\s(?:[^\n|;&]{0,400}?\s)?(?:-u|-U|--user|--proxy-user)[ =]?[\"']?[^\s:\"']+:"
    r"|\b(?:mysql\w*|mariadb)\s(?:[^\n|;&]{0,400}?\s)?-p"
    r"|\b(?:sshpass|docker login)\s(?:[^\n|;&]{0,400}?\s)??-p ?"
    r"|\bwandb login (?:--?[\w=.:/-]+ )*(?!-))" + _VALUE
)
# A whole value that is an address with a login, also where its scheme is missing or its password has a space.
_BARE_LOGIN = re.compile(r"(?:\w+://)?[\w.%+-]+:(?P<password>[^/\n]+)@[\w.-]+(?::\d+)?(?:/\S*)?")
_URL_LOGIN = re.compile(r"://([^/\s]+)@")
# Text is sometimes shortened before it is masked, so a long secret is also known by its start.
_TELLING_START = 12


def _words_of(name: object) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*", str(name))]


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Whether a variable of this name holds a secret, as `db_password` and `WANDB_API_KEY` do."""
    words = [word if word in _ABOUT_A_SECRET else word.rstrip("0123456789") for word in _words_of(name)]
    if words[-1:] == ["webhook"] or words[-2:] == ["webhook", "url"]:  # its address is all that it takes to post
        return True
    if not words or words[-1] in _ABOUT_A_SECRET:
        return False
    if words[-1] in ("pwd", "pat") and len(words) > 1:
        return True
    if _SECRET_WORDS.intersection(words) or (words[0] == "vault" and len(words) > 1):
        return True
    if words[-1].endswith(("password", "passwd")) or (name.isupper() and words[-1].endswith(("token", "secret"))):
        return True
    return words[-1] in ("key", "keys") and len(words) > 1 and words[-2] not in _KEYS_FOR_ALL_TO_SEE


def holds_a_secret(name: object, value: Any) -> bool:
    """A switch is no secret, and a number is one only as a password: `max_tokens: 4096` is not."""
    if not is_secret_name(str(name)) or value is None or isinstance(value, bool):
        return False
    if isinstance(value, int | float):
        return any(word in _PASSWORD_WORDS or word.endswith("password") for word in _words_of(name))
    return True


def _spellings(secret: str) -> set[str]:
    """Return the secret as it may come back from a shell, JSON, a URL or base64, and the lines of a long one."""
    found = {secret, secret.replace("'", """'"'"'"""), json.dumps(secret)[1:-1], repr(secret)[1:-1]}
    found |= {quote(secret, safe="", errors="replace")}
    found |= {line.strip() for line in secret.splitlines() if len(line.strip()) >= 8}
    if len(secret) >= 8:
        found.add(base64.b64encode(secret.encode(errors="replace")).decode().rstrip("="))
    return found


class _KnownSecrets:
    def __init__(self) -> None:
        self._values: set[str] = set()
        self._spellings: list[str] = []  # the longest first, since one may contain another
        self._lock = threading.Lock()
        self.are_shown = False

    def add(self, secret: str) -> None:
        with self._lock:
            if len(secret) >= SHORTEST_SECRET and secret not in self._values:
                self._values.add(secret)
                self._spellings = sorted([*self._spellings, *_spellings(secret)], key=len, reverse=True)

    def mask(self, text: str) -> str:
        found = [spelling for spelling in self._spellings if spelling[:_TELLING_START] in text]
        for spelling in found:
            if len(spelling) < 6 and spelling.isalpha():
                # A short one would match inside ordinary words, which would also give it away.
                text = re.sub(rf"(?:\b|(?<=\s-[a-zA-Z])){spelling}\b", MASK, text)
            else:
                text = text.replace(spelling, MASK)
        for start in (spelling[:_TELLING_START] for spelling in found):
            if len(start) == _TELLING_START and "://" not in start:
                text = re.sub(re.escape(start) + r"[^\s'\"]*", MASK, text)
        return text


_known = _KnownSecrets()


def remember(secret: str | None) -> None:
    """From now on, this value is masked wherever it appears."""
    if secret and not isinstance(secret, Template):
        _known.add(secret.strip())


def _remember_login_in(text: str) -> None:
    if found := _BARE_LOGIN.fullmatch(text):
        remember(found["password"])
    for login in _URL_LOGIN.findall(text):
        user, _, password = login.partition(":")
        remember(unquote(password))
        if len(user) >= 20:  # a token in the place of a name
            remember(unquote(user))


def _remember_if_secret(value: str | float, name: object, is_inside_a_secret: bool) -> None:
    if holds_a_secret(name, value) or (is_inside_a_secret and isinstance(value, str)):
        if not _NOT_A_SECRET.fullmatch(as_typed(value)) or _PASSWORD_WORDS.intersection(_words_of(name)):
            remember(re.sub(r"(?i)^(bearer|basic|token) ", "", as_typed(value)))
    elif isinstance(value, str) and "@" in value:
        _remember_login_in(value)


def _only_describes_a_secret(key: object) -> bool:
    words = _words_of(key)
    return not words or words[-1] in _ABOUT_A_SECRET


def remember_secrets_in(value: Any, name: object = "", check_time: Callable[[], None] | None = None) -> None:
    """Remember whatever has a secret's name, at any depth, and the passwords in URLs.

    `check_time` is called for each part, and may end the search by raising an error.
    """
    waiting = [(value, name, False)]
    while waiting:
        if check_time:
            check_time()
        part, name, is_inside_a_secret = waiting.pop()
        if isinstance(part, dict):
            is_secret = is_inside_a_secret or holds_a_secret(name, part)
            for key, item in part.items():
                waiting.append((item, key, is_secret and not _only_describes_a_secret(key)))
        elif isinstance(part, list | tuple):
            for item in part:
                waiting.append((item, name, is_inside_a_secret))
        elif isinstance(part, str | int | float) and not isinstance(part, Template):
            _remember_if_secret(part, name, is_inside_a_secret)


def _assigns_a_secret(found: re.Match[str]) -> bool:
    value = found["value"].strip("\"'")
    is_a_count = value.isdigit() and not holds_a_secret(found["name"], 0)
    return is_secret_name(found["name"]) and not _NOT_A_SECRET.fullmatch(value.rstrip(",;")) and not is_a_count


def _mask_assignments(pattern: re.Pattern[str], text: str) -> str:
    parts, done, position = [], 0, 0
    while found := pattern.search(text, position):
        position = found.end("name")  # a value may itself hold one, as in `--env=HF_TOKEN=...`
        if _assigns_a_secret(found):
            parts += [text[done : found.start("value")], MASK]
            done = position = found.end()
    return "".join([*parts, text[done:]])


def _mask_argument(found: re.Match[str]) -> str:
    is_a_reference = _NOT_A_SECRET.fullmatch(found["value"].strip("\"'").rstrip(";"))
    return found[0] if is_a_reference else found["before"] + MASK


def show_secrets() -> None:
    """Stop masking, for a command that was asked to print them."""
    _known.are_shown = True


def mask(text: str) -> str:
    """Mask the secrets that this run knows, credentials in URLs, and whatever is assigned to a secret's name."""
    if _known.are_shown:
        return text
    text = redact(_known.mask(text))
    if _MAY_NAME_A_SECRET.search(text):
        for pattern in _ASSIGNMENTS:
            text = _mask_assignments(pattern, text)
    return _SECRET_ARGUMENT.sub(_mask_argument, text)


def masked_variables(value: Any, name: object = "") -> Any:
    """Return variables for a listing. A secret is replaced whole, whatever its type or length."""
    if _known.are_shown:
        return value
    if holds_a_secret(name, value):
        return MASK
    if isinstance(value, Mapping):
        return {key: masked_variables(item, key) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [masked_variables(item) for item in value]
    return mask(value) if isinstance(value, str) else value
