"""Reads the `driver`, `cuda` and `cudnn` variables."""

from pathlib import Path

from provision.inventory.fields import Field
from provision.model.settings import AUTO, UNMANAGED, CudnnSpec, DriverSpec, ToolkitSpec
from provision.model.values import parse_bool
from provision.model.versions import Version

_COMPONENT = r"[a-z][a-z0-9-]*"


def _version(keys: dict[str, Field], example: str) -> str:
    if "version" not in keys:
        return AUTO
    return keys["version"].version(example, AUTO, UNMANAGED)


def _sha256(keys: dict[str, Field]) -> str | None:
    return keys["sha256"].sha256() if "sha256" in keys else None


def is_absent(keys: dict[str, Field]) -> bool:
    """Return whether a setting's keys have `state: absent`."""
    return "state" in keys and keys["state"].choice("present", "absent") == "absent"


def read_driver(field: Field) -> DriverSpec:
    keys = field.long_form("version", ("version", "source", "modules", "replace_runfile", "state"))
    if is_absent(keys):
        return DriverSpec(UNMANAGED, cite=field.cite, absent=True)
    return DriverSpec(
        version=_version(keys, example="580"),
        source=keys["source"].choice("nvidia", "distro") if "source" in keys else AUTO,
        modules=keys["modules"].choice(AUTO, "open", "proprietary") if "modules" in keys else AUTO,
        cite=field.cite,
        replace_runfile="replace_runfile" in keys and keys["replace_runfile"].flag(),
    )


def _cudnn_method(keys: dict[str, Field]) -> str:
    """Return the method that is named, or `archive` if another key makes sense only with that."""
    method = keys["method"].choice("archive", "apt") if "method" in keys else AUTO
    archive_key = keys.get("archive") or keys.get("sha256")
    if archive_key is None:
        return method
    if method == "apt":
        raise archive_key.error(f"`{archive_key.name}` does not go with `method: apt`", "remove one of them")
    return "archive"


def read_cudnn(field: Field, folder: Path) -> CudnnSpec:
    keys = field.long_form("version", ("version", "method", "archive", "sha256", "state"))
    if is_absent(keys):
        return CudnnSpec(UNMANAGED, cite=field.cite, absent=True)
    return CudnnSpec(
        method=_cudnn_method(keys),
        version=_version(keys, example="9.10"),
        archive=keys["archive"].file_or_url(folder) if "archive" in keys else None,
        sha256=_sha256(keys),
        cite=field.cite,
    )


def _has_minor(version: str) -> bool:
    """Return whether this names one toolkit, as 12.8 does and `12` or `auto` does not."""
    return "." in version


def _local_repo(field: Field | None, folder: Path) -> bool | str:
    """Return the path or URL of NVIDIA's local installer, or else whether to use the usual one."""
    if field is None:
        return False
    if parse_bool(field.value) is None:
        return field.file_or_url(folder)
    return field.flag()


def _components(field: Field | None) -> tuple[str, ...]:
    if field is None:
        return ()
    hint = "give names such as compiler, libraries-dev or libcublas"
    return tuple(item.matching(_COMPONENT, "a toolkit component", hint) for item in field.words())


def _read_toolkit(field: Field, folder: Path) -> ToolkitSpec:
    keys = field.long_form("version", ("version", "local_repo", "sha256", "components", "cudnn", "state"))
    version = _version(keys, example="12.8")
    if version.count(".") > 1:
        raise field.error("a toolkit is named by its first two numbers", f"write `{Version(version).series(2)}`")
    if is_absent(keys):
        if not _has_minor(version):
            raise field.error("`state: absent` needs the toolkit's `version`", "add one such as `version: 12.4`")
        return ToolkitSpec(version, absent=True, cite=field.cite)

    local_repo = _local_repo(keys.get("local_repo"), folder)
    if local_repo and not _has_minor(version):
        raise field.error("`local_repo` needs the toolkit's `version`", "add one such as `version: 12.8`")
    if "sha256" in keys and not local_repo:
        raise keys["sha256"].error("`sha256` is the digest of the local installer", "set `local_repo` too")
    cudnn = read_cudnn(keys["cudnn"], folder) if "cudnn" in keys else None
    if cudnn and cudnn.absent:
        hint = "set `cudnn: {state: absent}` beside `cuda`, since apt has one cuDNN for the whole host"
        raise keys["cudnn"].error("one toolkit's cuDNN cannot be removed by itself", hint)
    return ToolkitSpec(
        version=version,
        local_repo=local_repo,
        sha256=_sha256(keys),
        components=_components(keys.get("components")),
        cudnn=cudnn,
        cite=field.cite,
    )


def read_toolkits(field: Field, folder: Path) -> tuple[ToolkitSpec, ...]:
    """Read the `cuda` variable, which is one toolkit or a list of them."""
    items = field.words() if isinstance(field.value, list | str) else [field]
    toolkits = tuple(_read_toolkit(item, folder) for item in items)
    versions = [toolkit.version for toolkit in toolkits]

    has_comma = isinstance(field.value, str) and "," in field.value
    if has_comma and not all(map(_has_minor, versions)):  # `12,8` may have a decimal comma
        hint = "write a version with a dot, and a list as `[12.8, 11.8]`"
        raise field.error("this could be one version or two", hint)
    present = [toolkit.version for toolkit in toolkits if not toolkit.absent]
    has_a_word = AUTO in present or UNMANAGED in present
    if not toolkits or (has_a_word and len(present) > 1):
        raise field.error("a list of toolkits must give versions", "write one such as `[12.8, 11.8]`")
    if len(set(versions)) < len(versions):
        raise field.error("a toolkit is listed twice", "remove one")
    return toolkits
