"""The lookups that reach outside the lab's files: to the environment, commands, the web, and new passwords."""

import base64
import hashlib
import os
import random
import string
import subprocess
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from provision.inventory.templating import password_hashes
from provision.inventory.templating.budget import MAX_SIZE, check_size
from provision.inventory.templating.evaluation import RUN, LookupFailed, Stage
from provision.inventory.templating.lookup_call import LookupCall, is_on
from provision.inventory.text import read_decrypted, shown
from provision.model.secrets import redact, remember, remember_secrets_in

PASSWORD_OPTIONS = {"length": 20, "chars": "ascii_letters,digits,.,,:-_", "encrypt": None, "ident": None, "seed": None}
RANDOM_STRING_OPTIONS = {
    **{"length": 8, "base64": False, "override_all": "", "override_special": ""},
    **{"ignore_similar_chars": False, "similar_chars": "il1LoO0"},
    **dict.fromkeys(("numbers", "lower", "upper", "special"), True),
    **dict.fromkeys(("min_numeric", "min_lower", "min_upper", "min_special"), 0),
}
URL_OPTIONS = (
    *("split_lines", "validate_certs", "ca_path", "use_proxy", "headers", "username", "password", "timeout"),
    *("http_agent", "force", "force_basic_auth"),
)
_NAMED_CHARACTERS = (
    *("ascii_letters", "ascii_lowercase", "ascii_uppercase", "digits", "hexdigits", "octdigits", "printable"),
    *("punctuation", "whitespace"),
)
_DEFAULT_TIMEOUT_SECONDS = 10


def env(call: LookupCall) -> list[Any]:
    values = []
    for name in call.texts():
        value = os.environ.get(name.split()[0], call.options.get("default", ""))
        remember_secrets_in(value, name)
        values.append(value)
    return values


def random_choice(call: LookupCall) -> list[Any]:
    if not call.terms:
        return []
    return [RUN.when_applying("a random choice", partial(random.SystemRandom().choice, call.terms), call.terms)]


# Commands


def _run(command: str, folder: Path) -> str:
    # The lab wrote this for a shell. It keeps our standard error, where a password manager may ask its question.
    done = subprocess.run(command, shell=True, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    if done.returncode:
        message = f"a lookup's command ended with status {done.returncode} on the controller"
        raise LookupFailed(message, f"run it in {folder} to see why")
    return done.stdout.decode(errors="surrogateescape")


def _outputs(call: LookupCall) -> list[str]:
    reason = f"a command on the controller, in a `{call.name}` lookup"
    return [RUN.when_applying(reason, partial(_run, command, call.base_folder), command) for command in call.texts()]


def pipe(call: LookupCall) -> list[Any]:
    return [output.rstrip() for output in _outputs(call)]


def lines(call: LookupCall) -> list[Any]:
    return [line for output in _outputs(call) for line in output.splitlines()]


# The web


def _fetch(address: str, options: dict[str, Any]) -> str:
    # These are slow to import.
    import http.client
    import ssl
    import urllib.request

    if not address.startswith(("http://", "https://")):
        raise LookupFailed(f"{redact(address)} is not a web address", "start it with https:// or http://")
    context = ssl.create_default_context(cafile=options.get("ca_path"))
    if not is_on(options.get("validate_certs", True)):
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    proxies: dict[str, str] | None = None if is_on(options.get("use_proxy", True)) else {}
    opener = urllib.request.build_opener(
        urllib.request.HTTPSHandler(context=context), urllib.request.ProxyHandler(proxies)
    )

    request = urllib.request.Request(address, headers={"User-Agent": options.get("http_agent", "provision")})
    headers = dict(options.get("headers") or {})
    if options.get("username"):
        login = f"{options['username']}:{options.get('password') or ''}"
        headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    for name, value in headers.items():
        request.add_unredirected_header(name, str(value))  # a token must not follow a redirect to another site
    try:
        with opener.open(request, timeout=float(options.get("timeout", _DEFAULT_TIMEOUT_SECONDS))) as response:
            content: bytes = response.read(MAX_SIZE + 1)
    except (OSError, http.client.HTTPException) as error:
        message = f"cannot fetch {redact(address)}: {getattr(error, 'reason', error)}"
        raise LookupFailed(message, "check the address; it is fetched from the controller") from None
    check_size(len(content))
    return content.decode(errors="surrogateescape")


def url(call: LookupCall) -> list[Any]:
    """Fetch each address once in a run, so that every host, and the plan and the apply, get the same."""
    remember_secrets_in(call.options)
    values = []
    for address in call.texts():
        RUN.need(Stage.PLANNING, f"what {redact(address)} answers")
        text = RUN.once(("url", address, repr(call.options)), partial(_fetch, address, call.options))
        values += text.splitlines() if is_on(call.options.get("split_lines", True)) else [text]
    return values


# Passwords


def _alphabet(chars: Any) -> str:
    if isinstance(chars, str):
        has_comma = ",," in chars
        chars = [part for part in chars.split(",") if part]
        if has_comma:
            chars.insert(0, ",")
    alphabet = "".join(getattr(string, part) if part in _NAMED_CHARACTERS else str(part) for part in chars)
    return alphabet.replace('"', "").replace("'", "")


def _new_password(options: dict[str, Any]) -> str:
    chance = random.Random(options["seed"]) if options["seed"] else random.SystemRandom()
    is_default = options["chars"] == PASSWORD_OPTIONS["chars"]
    alphabet = f"{string.ascii_letters}{string.digits}.,:-_" if is_default else _alphabet(options["chars"])
    length = int(options["length"])
    check_size(length)
    return "".join(chance.choice(alphabet) for _ in range(length))


def _new_random_string(options: dict[str, Any]) -> str:
    chance = random.SystemRandom()
    alphabets = {
        "numeric": string.digits,
        "lower": string.ascii_lowercase,
        "upper": string.ascii_uppercase,
        "special": options["override_special"] or string.punctuation,
    }
    unwanted = options["similar_chars"] if is_on(options["ignore_similar_chars"]) else ""
    length = int(options["length"])
    check_size(length + sum(int(options[f"min_{kind}"]) for kind in alphabets))

    characters: list[str] = []
    allowed: list[str] = list(options["override_all"])
    if not allowed:
        for kind, alphabet in alphabets.items():
            usable = [character for character in alphabet if character not in unwanted]
            characters += chance.choices(usable, k=int(options[f"min_{kind}"]))
            if is_on(options["numbers" if kind == "numeric" else kind]):
                allowed += usable
    if not allowed:
        raise LookupFailed("`random_string` has no characters to choose from", "allow one kind at least")
    characters += chance.choices(allowed, k=max(length - len(characters), 0))
    chance.shuffle(characters)
    text = "".join(characters)
    return base64.b64encode(text.encode()).decode() if is_on(options["base64"]) else text


def random_string(call: LookupCall) -> list[Any]:
    options = RANDOM_STRING_OPTIONS | call.options
    text = RUN.when_applying("a random password", partial(_new_random_string, options), options)
    remember(text)
    return [text]


def _read_password_file(path: Path) -> tuple[str, str | None, str | None]:
    """Return the password, the salt and the ident in a file of Ansible's format."""
    rest, _, ident = read_decrypted(path).rstrip().partition(" ident=")
    password, _, salt = rest.partition(" salt=")
    return password, salt or None, ident or None


def _create_password_file(path: Path, options: dict[str, Any]) -> None:
    line = _new_password(options)
    if options["encrypt"]:
        line += f" salt={password_hashes.salt_from(os.urandom(32), options['encrypt'])}"
    if options["ident"]:
        line += f" ident={options['ident']}"
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # It appears whole or not at all, and never replaces one that another run has just made.
        with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=".provision-") as file:
            file.write(f"{line}\n")
            file.flush()
            os.fsync(file.fileno())
            with suppress(FileExistsError):
                os.link(file.name, path)
    except OSError as error:
        raise LookupFailed(f"cannot write {shown(path)}: {error.strerror}", "check the folder's permissions") from None


def _password(call: LookupCall, term: str) -> str:
    name, options = call.with_inline_options(term, PASSWORD_OPTIONS)
    salt = ident = None
    if name == os.devnull and options["seed"]:
        password = _new_password(options)
    elif name == os.devnull:
        password = RUN.when_applying("a random password", partial(_new_password, options), options)
    else:
        path = call.base_folder / os.path.expanduser(name)
        if not path.exists():
            RUN.need(Stage.APPLYING, f"a new password, which apply will keep in {shown(path)}", even_to_log_in=True)
            RUN.once(("password", path), partial(_create_password_file, path, options))
        password, salt, ident = _read_password_file(path)
        if options["encrypt"] and not salt:
            # The file is the user's, so it is not rewritten. Its name gives a salt that stays the same.
            salt = password_hashes.salt_from(hashlib.sha256(name.encode()).digest(), options["encrypt"])
    remember(password)
    if options["encrypt"]:
        return password_hashes.password_hash(password, options["encrypt"], salt, ident=ident or options["ident"])
    return password


def password(call: LookupCall) -> list[Any]:
    return [_password(call, term) for term in call.texts()]
