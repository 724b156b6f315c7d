"""OpenPGP keys for the apt repositories. They bear the real keys' file names, not their fingerprints."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..cache import cached
from ..errors import run_tool
from ..sources import write

NAMES = ("ubuntu", "7fa2af80", "3bf863cc", "60DF8A40", "local")


def keys() -> Path:
    """A folder with NAME.gpg, NAME.pub (armoured) and NAME.secret for each key."""
    return cached("signing-keys", _generate, [], NAMES)


def sign(release_files: list[Path], key: str) -> None:
    with _gpg() as gpg:
        run_tool(*gpg, "--import", keys() / f"{key}.secret")
        for release in release_files:
            run_tool(*gpg, "--output", release.with_name("InRelease"), "--clearsign", release)
            run_tool(*gpg, "--output", release.with_name("Release.gpg"), "--armor", "--detach-sign", release)


def _generate(folder: Path) -> None:
    with _gpg() as gpg:
        for name in NAMES:
            owner = f"<{name}@sandbox.test>"
            run_tool(*gpg, "--passphrase=", "--quick-generate-key", f"Stand-in {owner}", "rsa2048", "sign", "0")
            write(folder / f"{name}.gpg", run_tool(*gpg, "--export", owner))
            write(folder / f"{name}.pub", run_tool(*gpg, "--armor", "--export", owner))
            write(folder / f"{name}.secret", run_tool(*gpg, "--export-secret-keys", owner), 0o600)


@contextlib.contextmanager
def _gpg() -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as home:
        try:
            yield ["gpg", "--homedir", home, "--batch", "--yes", "--digest-algo", "SHA512"]
        finally:
            run_tool("gpgconf", "--homedir", home, "--kill", "gpg-agent")
