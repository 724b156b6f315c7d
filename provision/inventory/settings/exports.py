"""Reads variables for a shell: `shell_exports`, and an env's `variables`."""

import re

from provision.inventory.fields import ACCOUNT_NAME, Field
from provision.model.exports import REFERENCE, VARIABLE_NAME, added_folders
from provision.model.secrets import TOKEN_PREFIX, masked_variables
from provision.model.settings import ShellExport
from provision.model.values import as_typed

# Whatever starts like a token, or is a webhook's address. This is wider than what is masked in ordinary text.
_LOOKS_LIKE_A_TOKEN = re.compile(rf"\b{TOKEN_PREFIX}[\w-]{{16,}}|://hooks\.[^/]+/\S|/webhooks?/\S")
_SUSPECT_NAME = re.compile(r"PASS|PWD|HOOK|KEY|TOKEN|SECRET|CRED|AUTH|COOKIE")
# `me:word@host` with no scheme before it, or `-u me:word` among a program's arguments.
_LOGIN = re.compile(r"[\w.%+-]:[^\s/@]\S*@[\w\[]|(?:^|\s)(?:-[uU]|--user|--proxy-user)[ =]?\S+:\S")
_SWITCH_OR_COUNT = re.compile(r"(?i)true|false|yes|no|on|off|\d{0,3}")
_LONG_WORD = re.compile(r"[A-Za-z0-9]{20,}|[0-9a-f]{8}-[0-9a-f-]{27}")  # or a UUID
_ID_OF_A_CARD = re.compile(r"(GPU|MIG)-[0-9a-f-]{36}")
ALWAYS_SET = ("HOME", "USER", "CUDA_HOME")  # by the time that a shell reaches the exports
# With one of these changed, nobody may be able to log in or to run a command.
_NOT_FOR_EXPORT = ("HOME", "USER", "LOGNAME", "SHELL", "IFS", "PWD", "UID", "EUID", "BASH_ENV", "ENV")


def _check_name(field: Field) -> None:
    if not VARIABLE_NAME.fullmatch(field.name):
        raise field.error(f"`{field.name}` cannot be the name of a variable", "use letters, digits and `_`")


def _text(field: Field) -> str:
    if isinstance(field.value, bool):  # YAML reads `true`, `yes` and `on` alike, and programs do not
        raise field.error(f"`{field.name}` is not text", 'quote its value, as in "true", or write 1 or 0')
    if field.value is None or isinstance(field.value, dict | list):
        raise field.error(f"`{field.name}` needs one value", 'write one, or "" for an empty one')
    return as_typed(field.value)


def is_secret(name: str, value: str) -> bool:
    return bool(masked_variables(value, name) != value or _LOOKS_LIKE_A_TOKEN.search(value) or name == "SSHPASS")


def may_be_secret(name: str, value: str) -> bool:
    """Return whether a value that was found on a host is better left there. Its owner has not chosen to share it."""
    is_plain = value.startswith(("/", "~", "$HOME")) or bool(_SWITCH_OR_COUNT.fullmatch(value))
    if is_secret(name, value) or _LOGIN.search(value):
        return True
    if _SUSPECT_NAME.search(name.upper()) and not is_plain:
        return True
    for word in _LONG_WORD.findall(_ID_OF_A_CARD.sub("", value)):
        if re.search(r"\d", word) and re.search(r"[A-Za-z]", word):
            return True
    return False


def _secret_error(field: Field, message: str, hint: str) -> Exception:
    return Field(field.name, None, field.place).error(message, hint)  # without its value, which would be quoted


def read_env_variables(field: Field, is_shared: bool) -> dict[str, str]:
    """Read an env's `variables`. Each value is plain text."""
    variables = {}
    for name, entry in field.entries().items():
        _check_name(entry)
        variables[name] = _text(entry)
        if is_shared and is_secret(name, variables[name]):
            message = f"`{name}` holds a secret, and every account can read a shared env"
            raise _secret_error(entry, message, "remove it, and let each account set its own")
        if added_folders(ShellExport(name, variables[name])):
            hint = "write the whole value, or add to it in `shell_exports`"
            raise entry.error(f"an env's `variables` are plain text, so `${name}` would not be filled in", hint)
    return variables


def _export(field: Field, account: str | None, earlier: list[ShellExport]) -> ShellExport:
    export = ShellExport(field.name, _text(field), account)
    if is_secret(export.name, export.value):
        hint = "put it in an env's `variables`, which only the env's owner can read, or let each account set its own"
        raise _secret_error(field, f"`{export.name}` holds a secret, and every account can read the exports", hint)

    added = added_folders(export)
    if export.name == "PATH" and added is None:
        raise field.error("this would take every other folder off PATH", f"write `{export.value}:$PATH`")
    if added and "" in (*added[0], *added[1]):
        raise field.error("an empty folder in this list would stand for the current one", "remove the stray `:`")
    known = {*ALWAYS_SET, *(other.name for other in earlier if other.account in (None, account))}
    rest = ":".join([*added[0], *added[1]]) if added else export.value
    for reference in REFERENCE.finditer(rest):
        if reference["name"] not in known:
            hint = "write the value out; it may use $HOME, $USER, $CUDA_HOME and the exports above it"
            raise field.error(f"`{reference[0]}` may not be set when `{export.name}` is", hint)
    return export


def read_shell_exports(field: Field) -> tuple[ShellExport, ...]:
    """Read `shell_exports`. A variable has one value for every managed account, or a mapping of values by account."""
    exports: list[ShellExport] = []
    for name, entry in field.entries().items():
        _check_name(entry)
        if name in _NOT_FOR_EXPORT:
            raise entry.error(f"`{name}` belongs to the shell, which may not work with another", "remove it")
        if not isinstance(entry.value, dict):
            exports.append(_export(entry, None, exports))
            continue
        for account, own in entry.entries().items():
            Field(name, account, own.place).matching(ACCOUNT_NAME, "an account name", "give login names")
            exports.append(_export(Field(name, own.value, own.place), account, exports))
    return tuple(exports)
