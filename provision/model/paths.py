"""Paths on a host, as text."""


def is_within(path: str | None, folder: str) -> bool:
    """Return whether a path is the folder itself or something in it."""
    return path is not None and f"{path}/".startswith(f"{folder}/")
