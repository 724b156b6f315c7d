"""Keeps passwords and tokens out of everything that is shown or logged. All output passes through `mask`.

A secret is recognised in three ways: as the credentials in a URL, as a value that this run was told to `remember`,
and as a value that the text itself gives away, by a secret's name or by the shape of a well-known token.
"""

import base64
import json
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, unquote

from provision.model.secret_names import has_password_word, holds_a_secret, is_secret_name, only_describes_a_secret
from provision.model.values import Decrypted, Template, as_typed

MASK = "***"
SHORTEST_SECRET = 3

# Credentials in URLs

# `me:word@` after `://`. The second form is a password with a bare `/`, which shows as a port that is no number.
_URL_CREDENTIALS = re.compile(r"(?<=://)(?:[^/\s@]+(?:@[^/\s@]+)*|[\w.%+-]*:(?!\d+/)[^\s@'\"]+)@")
# The token in https://conda.anaconda.org/t/TOKEN/channel.
_CONDA_TOKEN = re.compile(r"(?<=/t/)[\w-]{16,}")
_LOGIN_OR_CONDA_TOKEN = re.compile(r"(?<=://)[^/\s]*@|/t/[\w-]{16,}(?=/)")
# A URL whose query has a parameter such as `token=` or `X-Amz-Signature=`. The group is the part before the `?`.
_URL_WITH_SECRET_QUERY = re.compile(
    r"(://[^\s?'\"]*)\?(?=[^\s#'\"]*?(?:token|key|sig|secret|password|credential|auth)[\w-]*=)[^\s#'\"]*", re.I
)


def redact(text: str) -> str:
    """Mask the credentials in URLs. The result depends on nothing else, so it may be stored and compared."""
    text = _URL_CREDENTIALS.sub(f"{MASK}@", text)
    text = _CONDA_TOKEN.sub(MASK, text)
    return _URL_WITH_SECRET_QUERY.sub(rf"\1?{MASK}", text)


def without_credentials(url: str) -> str:
    """Return the URL with its login, its conda token and any secret query left out."""
    url = _LOGIN_OR_CONDA_TOKEN.sub("", url)
    return _URL_WITH_SECRET_QUERY.sub(r"\1", url)


# Values that this run knows to be secret

# Text is sometimes shortened before it is masked, so a long secret is also known by this many characters of its start.
_START_LENGTH = 12
# A line of a secret, or its base64, is masked only from this length on. A shorter one could be anything.
_SHORTEST_DERIVED_SPELLING = 8
_LONGEST_ORDINARY_WORD = 5
_SHORTEST_TOKEN_AS_USER = 20
# What stands in for a secret and is none: a switch, a version, `$NAME`, a template, or the mask itself.
_NOT_A_SECRET = re.compile(r"(?i)true|false|yes|no|none|null|omit|[\d*]+(\.[\w*]+)+|\$\{?\w+\}?|\{\{.*|\*+")
# A whole value that is an address with a login, also where its scheme is missing or its password has a space.
_ADDRESS_WITH_LOGIN = re.compile(r"(?:\w+://)?[\w.%+-]+:(?P<password>[^/\n]+)@[\w.-]+(?::\d+)?(?:/\S*)?")
_URL_LOGIN = re.compile(r"://([^/\s]+)@")
_AUTHORIZATION_SCHEME = re.compile(r"(?i)^(bearer|basic|token) ")


def _spellings(secret: str) -> set[str]:
    """Return the secret as it may come back from a shell, JSON, a URL or base64, and the lines of a long one."""
    spellings = {
        secret,
        secret.replace("'", """'"'"'"""),
        json.dumps(secret)[1:-1],
        repr(secret)[1:-1],
        quote(secret, safe="", errors="replace"),
    }
    for line in secret.splitlines():
        if len(line.strip()) >= _SHORTEST_DERIVED_SPELLING:
            spellings.add(line.strip())
    if len(secret) >= _SHORTEST_DERIVED_SPELLING:
        encoded = base64.b64encode(secret.encode(errors="replace")).decode()
        spellings.add(encoded.rstrip("="))
    return spellings


def _mask_whole(spelling: str, text: str) -> str:
    if len(spelling) <= _LONGEST_ORDINARY_WORD and spelling.isalpha():
        # A short one would match inside ordinary words, which would also give it away.
        # So it is masked only as a word of its own, or straight after a flag such as `-p`.
        return re.sub(rf"(?:\b|(?<=\s-[a-zA-Z])){spelling}\b", MASK, text)
    return text.replace(spelling, MASK)


def _mask_shortened(spelling: str, text: str) -> str:
    start = spelling[:_START_LENGTH]
    if len(start) < _START_LENGTH or "://" in start:  # many harmless URLs start alike
        return text
    return re.sub(re.escape(start) + r"[^\s'\"]*", MASK, text)


class _KnownSecrets:
    """The secrets of this run. Every host's thread adds to them."""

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
        present = [spelling for spelling in self._spellings if spelling[:_START_LENGTH] in text]
        for spelling in present:
            text = _mask_whole(spelling, text)
        for spelling in present:
            text = _mask_shortened(spelling, text)
        return text


_known = _KnownSecrets()


def remember(secret: str | None) -> None:
    """Have this value masked wherever it appears from now on."""
    if secret and not isinstance(secret, Template):
        _known.add(secret.strip())


def remember_all_in(value: Any) -> None:
    """Have every text and number in a value masked, at any depth. The keys of a mapping stay readable."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            remember_all_in(item)
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        remember(value if isinstance(value, str) else as_typed(value))


def _remember_logins_in(text: str) -> None:
    if address := _ADDRESS_WITH_LOGIN.fullmatch(text):
        remember(address["password"])
    for login in _URL_LOGIN.findall(text):
        user, _, password = login.partition(":")
        remember(unquote(password))
        if len(user) >= _SHORTEST_TOKEN_AS_USER:
            remember(unquote(user))


def _remember_if_secret(value: str | float, name: object, is_inside_a_secret: bool) -> None:
    is_text = isinstance(value, str)
    if holds_a_secret(name, value) or (is_inside_a_secret and is_text):
        text = as_typed(value)
        # A password can be anything, even `yes` or `1.2`.
        if not _NOT_A_SECRET.fullmatch(text) or has_password_word(name):
            remember(_AUTHORIZATION_SCHEME.sub("", text))
    elif isinstance(value, str) and "@" in value:
        _remember_logins_in(value)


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
                waiting.append((item, key, is_secret and not only_describes_a_secret(key)))
        elif isinstance(part, list | tuple):
            for item in part:
                waiting.append((item, name, is_inside_a_secret))
        elif isinstance(part, str | int | float) and not isinstance(part, Template):
            _remember_if_secret(part, name, is_inside_a_secret)


# Secrets that the text itself gives away

# A value in quotes, or up to the next space.
_VALUE = r"""(?P<value>"[^"\n]+"|'[^'\n]+'|[^\s"'=`][^\s"'`]{0,4000})"""
# The same, except that commas and closing brackets at its end are not part of it.
_VALUE_IN_BRACKETS = r"""(?P<value>"[^"\n]+"|'[^'\n]+'|[^\s"'=`](?:[^\s"'`]{0,4000}[^]},\s"'`])?)"""
# A key whose value is quoted or is one word. More words than that would be a sentence.
_YAML_KEY = r"""["']?(?P<name>[\w.-]{2,60})["']?: (?=["']|\S+ *(?:$|[,}#]))"""
_ASSIGNMENTS = [
    # HF_TOKEN=abc
    re.compile(r"(?<![\w.-])(?P<name>[\w.-]{2,60}) ?= ?" + _VALUE),
    # --token abc
    re.compile(r"(?<![\w-])--(?P<name>password|token|api-key|secret) (?!-)" + _VALUE),
    # `token: abc` in YAML or JSON, also in a diff, but not in a sentence
    re.compile(r"(?m)^[-+ \t]*" + _YAML_KEY + _VALUE),
    # `{token: abc, user: me}`
    re.compile(r"(?m)[{,] ?" + _YAML_KEY + _VALUE_IN_BRACKETS),
    # Authorization: Bearer abc
    re.compile(r"(?i)(?P<name>authorization): (?:bearer|basic|token) " + _VALUE),
    # -H 'X-Api-Key: abc'
    re.compile(r"""(?:-H|--header)[ =]?["'](?P<name>(?!(?i:authorization))[\w-]{2,60}): ?""" + _VALUE),
    # `login me password abc` in .netrc
    re.compile(r"\blogin \S+\s[-+\s]*(?P<name>password) " + _VALUE),
]
# Text with none of these is spared the slower patterns above.
_MAY_NAME_A_SECRET = re.compile(r"(?i)pass|pw|secret|token|key|credential|authorization|vault|_pat|webhook")
# Programs that take a secret under no telling name:
# `curl -u me:abc`, `mysql -pabc`, `sshpass -p abc`, `wandb login abc`.
_SECRET_ARGUMENT = re.compile(
    r"(?P<before>\bcurl\s(?:[^\n|;&]{0,400}?\s)?(?:-u|-U|--user|--proxy-user)[ =]?[\"']?[^\s:\"']+:"
    r"|\b(?:mysql\w*|mariadb)\s(?:[^\n|;&]{0,400}?\s)?-p"
    r"|\b(?:sshpass|docker login)\s(?:[^\n|;&]{0,400}?\s)??-p ?"
    r"|\bwandb login (?:--?[\w=.:/-]+ )*(?!-))" + _VALUE
)
# Passwords in a line of fstab: `username=me%abc` for CIFS, and `curlftpfs#me:abc@host` for FUSE.
_MOUNT_PASSWORD = re.compile(
    r"(?P<cifs_user>(?<![\w?&-])user(?:name)?=[\w.\\/@-]+%)[^\s,'\"]+"
    r"|(?P<fuse_user>fs#[\w.%+-]+:)[^\s/]\S{0,400}(?=@)"
)
# How the tokens of OpenAI, Anthropic, Hugging Face, GitHub, GitLab, Slack and AWS start.
TOKEN_PREFIX = r"(?:sk-|hf_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|AKIA)"
_TOKEN = re.compile(rf"(?<![\w-]){TOKEN_PREFIX}[\w-]{{16,}}")
_LONG_RANDOM_WORD = re.compile(r"[A-Za-z0-9]{20,}")
# The path of a Slack or Discord webhook is all that it takes to post there.
_WEBHOOK_PATH = re.compile(r"(?P<before>://hooks\.slack\.com/|://discord(?:app)?\.com/api/webhooks/)[\w/-]+")


def _assigns_a_secret(assignment: re.Match[str]) -> bool:
    name = assignment["name"]
    value = assignment["value"].strip("\"'")
    if not is_secret_name(name) or _NOT_A_SECRET.fullmatch(value.rstrip(",;")):
        return False
    if name == "credentials" and value.startswith("/"):
        return False  # this mount option names the file that has the password
    if value.isdigit():
        return holds_a_secret(name, 0)  # any number will do to ask whether this one is a count
    return True


def _mask_assignments(pattern: re.Pattern[str], text: str) -> str:
    pieces = []
    copied_up_to = 0
    search_from = 0
    while assignment := pattern.search(text, search_from):
        if _assigns_a_secret(assignment):
            pieces += [text[copied_up_to : assignment.start("value")], MASK]
            copied_up_to = search_from = assignment.end()
        else:
            search_from = assignment.end("name")  # the value may itself hold one, as in `--env=HF_TOKEN=...`
    pieces.append(text[copied_up_to:])
    return "".join(pieces)


def _mask_argument(command: re.Match[str]) -> str:
    value = command["value"].strip("\"'").rstrip(";")
    if _NOT_A_SECRET.fullmatch(value):
        return command[0]
    return command["before"] + MASK


def _mask_token(candidate: re.Match[str]) -> str:
    """A token is random, which tells it from a name such as `hf_hub_enable_hf_transfer` or `sk-learn-experiments`."""
    text = candidate[0]
    has_both_cases = text != text.lower() and text != text.upper()
    if _LONG_RANDOM_WORD.search(text) or (has_both_cases and text.startswith(("sk-proj-", "sk-ant-", "glpat-"))):
        return MASK
    return text


# All three together


def show_secrets() -> None:
    """Stop masking, for a command that was asked to print secrets."""
    _known.are_shown = True


def mask(text: str) -> str:
    """Mask the secrets that this run knows, credentials in URLs, and the secrets that the text gives away."""
    if _known.are_shown:
        return text
    text = redact(_known.mask(text))
    if _MAY_NAME_A_SECRET.search(text):
        for pattern in _ASSIGNMENTS:
            text = _mask_assignments(pattern, text)
    text = _SECRET_ARGUMENT.sub(_mask_argument, text)
    text = _MOUNT_PASSWORD.sub(rf"\g<cifs_user>\g<fuse_user>{MASK}", text)  # one of the two groups is empty
    text = _TOKEN.sub(_mask_token, text)
    return _WEBHOOK_PATH.sub(rf"\g<before>{MASK}", text)


def masked_variables(value: Any, name: object = "") -> Any:
    """Return variables for a listing. A secret is replaced whole, whatever its type or length."""
    if _known.are_shown:
        return value
    if isinstance(value, Decrypted) or holds_a_secret(name, value):
        return MASK
    if isinstance(value, Mapping):
        return {key: masked_variables(item, key) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [masked_variables(item) for item in value]
    if isinstance(value, str):
        return mask(value)
    return value


def masked_texts(value: Any) -> Any:
    """Return a value for JSON with the secrets masked in each of its texts."""
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, list | tuple):
        return [masked_texts(item) for item in value]
    if isinstance(value, dict):
        return {key: masked_texts(item) for key, item in value.items()}
    return value
