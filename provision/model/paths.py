"""Paths on a host, as text."""


def is_within(path: str | None, folder: str) -> bool:
    """Return whether a path is the folder itself or something in it."""
    return path is not None and f"{path}/".startswith(f"{folder}/")


def env_label(folder: str) -> str:
    """Return what messages call an env. A name such as `.venv` says nothing without the folder that it is in."""
    parent, _, name = folder.rpartition("/")
    if name.lstrip(".") in ("venv", "env"):
        return f"{parent.rpartition('/')[2]}/{name}"
    return name
