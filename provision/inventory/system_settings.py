"""The `driver`, `cuda` and `cudnn` variables."""

from pathlib import Path

from provision.inventory.fields import Field
from provision.model.settings import AUTO, UNMANAGED, CudnnWish, DriverWish, ToolkitWish
from provision.model.values import parse_bool
from provision.model.versions import cut


def read_driver(field: Field) -> DriverWish:
    keys = field.long_form("version", ("version", "source", "modules", "replace_runfile"))
    return DriverWish(
        version=keys["version"].version("580", AUTO, UNMANAGED) if "version" in keys else AUTO,
        source=keys["source"].choice("nvidia", "distro") if "source" in keys else AUTO,
        modules=keys["modules"].choice(AUTO, "open", "proprietary") if "modules" in keys else AUTO,
        cite=field.cite,
        replace_runfile="replace_runfile" in keys and keys["replace_runfile"].flag(),
    )


def read_cudnn(field: Field, folder: Path) -> CudnnWish:
    keys = field.long_form("version", ("version", "method", "archive", "sha256"))
    method = keys["method"].choice("archive", "apt") if "method" in keys else AUTO
    if given := keys.get("archive") or keys.get("sha256"):
        if method == "apt":
            raise given.error(f"`{given.name}` does not go with `method: apt`", "remove one of them")
        method = "archive"
    return CudnnWish(
        version=keys["version"].version("9.10", AUTO, UNMANAGED) if "version" in keys else AUTO,
        method=method,
        archive=keys["archive"].file_or_url(folder) if "archive" in keys else None,
        sha256=keys["sha256"].sha256() if "sha256" in keys else None,
        cite=field.cite,
    )


def _toolkit(field: Field, folder: Path) -> ToolkitWish:
    keys = field.long_form("version", ("version", "local_repo", "sha256", "components", "cudnn", "state"))
    version = keys["version"].version("12.8", AUTO, UNMANAGED) if "version" in keys else AUTO
    if version.count(".") > 1:
        raise field.error("a toolkit is named by its first two numbers", f"write `{cut(version, 2)}`")
    if "state" in keys and keys["state"].choice("present", "absent") == "absent":
        if "." not in version:
            raise field.error("`state: absent` needs the toolkit's `version`", "add one such as `version: 12.4`")
        return ToolkitWish(version, absent=True, cite=field.cite)
    local_repo: bool | str = False
    if given := keys.get("local_repo"):
        local_repo = given.file_or_url(folder) if parse_bool(given.value) is None else given.flag()
    if local_repo and "." not in version:
        raise field.error("`local_repo` needs the toolkit's `version`", "add one such as `version: 12.8`")
    if "sha256" in keys and not local_repo:
        raise keys["sha256"].error("`sha256` is the digest of the local installer", "set `local_repo` too")
    parts = keys["components"].words() if "components" in keys else []
    hint = "give names such as compiler, libraries-dev or libcublas"
    return ToolkitWish(
        version=version,
        local_repo=local_repo,
        sha256=keys["sha256"].sha256() if "sha256" in keys else None,
        components=tuple(part.matching(r"[a-z][a-z0-9-]*", "a toolkit component", hint) for part in parts),
        cudnn=read_cudnn(keys["cudnn"], folder) if "cudnn" in keys else None,
        cite=field.cite,
    )


def read_toolkits(field: Field, folder: Path) -> tuple[ToolkitWish, ...]:
    toolkits = tuple(
        _toolkit(item, folder) for item in (field.words() if isinstance(field.value, list | str) else [field])
    )
    versions = [toolkit.version for toolkit in toolkits]
    if isinstance(field.value, str) and "," in field.value and not all("." in version for version in versions):
        raise field.error(
            "this could be one version or two", "write a version with a dot, and a list as `[12.8, 11.8]`"
        )
    present = [toolkit.version for toolkit in toolkits if not toolkit.absent]
    if not versions or (len(present) > 1 and {AUTO, UNMANAGED} & set(present)):
        raise field.error("a list of toolkits must give versions", "write one such as `[12.8, 11.8]`")
    if len(set(versions)) < len(versions):
        raise field.error("a toolkit is listed twice", "remove one")
    return toolkits
