"""Tells from a variable's name whether it holds a secret."""

import re
from functools import lru_cache
from typing import Any

# One word of `db_password`, `githubToken` or `X-API-Key2`.
_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*")
_PASSWORD_WORDS = {"pass", "passwd", "password", "passwords", "passphrase", "pw"}
_SECRET_WORDS = {
    *_PASSWORD_WORDS,
    *("secret", "secrets", "token", "tokens", "apikey", "credential", "credentials", "authorization"),
}
# `gpg_key` and `sort_key` are no secrets.
_KINDS_OF_PUBLIC_KEY = {"public", "pub", "host", "gpg", "apt", "repo", "sort", "cache", "primary", "authorized"}
# A name that ends in one of these says something about a secret, and does not hold it: `token_url`.
_ABOUT_A_SECRET = {
    *("file", "path", "dir", "url", "name", "user", "username", "host", "port", "length", "type"),
    *("version", "sha256", "md5", "commit", "index", "authentication", "days"),
}


def _words_of(name: object) -> list[str]:
    return [word.lower() for word in _WORD.findall(str(name))]


def _without_number(word: str) -> str:
    """Return `password` for `password2`, but leave `sha256` as it is."""
    return word if word in _ABOUT_A_SECRET else word.rstrip("0123456789")


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Return whether a variable of this name holds a secret, as `db_password` and `WANDB_API_KEY` do."""
    words = [_without_number(word) for word in _words_of(name)]
    if not words:
        return False
    last = words[-1]
    if last == "webhook" or words[-2:] == ["webhook", "url"]:
        return True  # its address is all that it takes to post
    if last in _ABOUT_A_SECRET:
        return False
    if _SECRET_WORDS.intersection(words):
        return True
    # Words may be run together, as in PGPASSWORD. In lower case, `tiktoken` would be caught too.
    if last.endswith(("password", "passwd")):
        return True
    if name.isupper() and last.endswith(("token", "secret")):
        return True
    # The remaining words are harmless on their own, as PWD and `key` are.
    if len(words) == 1:
        return False
    if words[0] == "vault" or last in ("pwd", "pat"):
        return True
    return last in ("key", "keys") and words[-2] not in _KINDS_OF_PUBLIC_KEY


def has_password_word(name: object) -> bool:
    """Return whether one word of the name is `password` or a short form of it."""
    return bool(_PASSWORD_WORDS.intersection(_words_of(name)))


def only_describes_a_secret(name: object) -> bool:
    """Return whether a key inside a secret mapping is for something harmless, such as the `user` of `credentials`."""
    words = _words_of(name)
    return not words or words[-1] in _ABOUT_A_SECRET


def holds_a_secret(name: object, value: Any) -> bool:
    """Return whether a variable with this name and value is a secret.

    A switch is no secret, and a number is one only as a password: `max_tokens: 4096` is not.
    """
    if not is_secret_name(str(name)) or value is None or isinstance(value, bool):
        return False
    if isinstance(value, int | float):
        return any(word in _PASSWORD_WORDS or word.endswith("password") for word in _words_of(name))
    return True
