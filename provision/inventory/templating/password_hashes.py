"""The `password_hash` filter, which gives a password as /etc/shadow has it."""

import base64
import warnings
from functools import partial
from typing import Any

from provision.inventory.templating.budget import OverLimit
from provision.inventory.templating.evaluation import RUN, Unsupported
from provision.model.errors import suggest
from provision.model.secrets import remember

_SCHEMES = {"md5": "md5_crypt", "sha256": "sha256_crypt", "sha512": "sha512_crypt", "blowfish": "bcrypt"}
_SALT_LENGTHS = {"md5_crypt": 8, "sha256_crypt": 16, "sha512_crypt": 16, "bcrypt": 22}
# As Ansible has them, so that a hash with a fixed salt is the one that the host already has.
_DEFAULT_ROUNDS = {"sha256_crypt": 535_000, "sha512_crypt": 656_000, "bcrypt": 12}
_MOST_ROUNDS = {"sha256_crypt": 5_000_000, "sha512_crypt": 5_000_000, "bcrypt": 16}
_BCRYPT_MAX_BYTES = 72


def _scheme_of(hashtype: str) -> str:
    scheme = _SCHEMES.get(hashtype, hashtype)
    if scheme not in _SALT_LENGTHS:
        raise Unsupported(f"passwords cannot be hashed with `{hashtype}`", suggest(hashtype, _SCHEMES))
    return scheme


def salt_from(random_bytes: bytes, hashtype: str) -> str:
    return base64.b64encode(random_bytes, altchars=b"./").decode()[: _SALT_LENGTHS[_scheme_of(hashtype)]]


def _hash(password: str, scheme: str, salt: str, rounds: int | None, ident: str | None) -> str:
    with warnings.catch_warnings(action="ignore"):  # passlib imports a module that Python has deprecated
        import passlib.hash
        from passlib.utils.binary import bcrypt64

    if scheme == "bcrypt":
        import bcrypt  # passlib cannot drive its current releases

        settings = f"${ident or '2b'}${rounds:02}${bcrypt64.repair_unused(salt)}"
        return bcrypt.hashpw(password.encode()[:_BCRYPT_MAX_BYTES], settings.encode()).decode()
    options = {"rounds": rounds} if rounds else {}
    return str(getattr(passlib.hash, scheme).using(salt=salt, **options).hash(password))


def password_hash(
    password: Any,
    hashtype: str = "sha512",
    salt: Any = None,
    salt_size: int | None = None,
    rounds: int | None = None,
    ident: str | None = None,
) -> str:
    if not isinstance(password, str):
        raise ValueError("`password_hash` takes text; put the password in quotes")
    scheme = _scheme_of(hashtype)
    rounds = int(rounds) if rounds else _DEFAULT_ROUNDS.get(scheme)
    if rounds and scheme in _MOST_ROUNDS and rounds > _MOST_ROUNDS[scheme]:
        raise OverLimit(f"hashes a password with more than the limit of {_MOST_ROUNDS[scheme]:,} rounds")
    salt = str(salt) if salt else salt_from(RUN.salt_bytes(), scheme)[:salt_size]
    arguments = (str(password), scheme, salt, rounds, ident)
    hashed = RUN.once(("password_hash", *arguments), partial(_hash, *arguments))
    remember(hashed)
    return hashed
