"""A JSON Schema of the YAML inventory, for editors. It knows shapes; `validate` also knows what fits together."""

from functools import cache
from typing import Any, NamedTuple

from provision.stack.frameworks.registry import FRAMEWORKS

Schema = dict[str, Any]
DRAFT = "http://json-schema.org/draft-07/schema#"
TEMPLATE: Schema = {"type": "string", "pattern": r"\{[{%]"}
FLAG: Schema = {"anyOf": [{"type": "boolean"}, {"enum": ["yes", "no", "true", "false", "on", "off", 0, 1]}, TEMPLATE]}
_TEXT: Schema = {"type": "string"}
_REF: Schema = {"type": ["string", "number"]}
# A list of names, or one text with commas.
_WORDS: Schema = {"type": ["string", "array", "null"], "items": {"type": ["string", "number"]}}


class _Setting(NamedTuple):
    description: str
    schema: Schema


def choice(*words: str) -> Schema:
    return {"anyOf": [{"enum": list(words)}, TEMPLATE]}


def mapping(**keys: Schema) -> Schema:
    """Return the schema of a mapping that may have only these keys."""
    return {"type": "object", "properties": keys, "additionalProperties": False}


def _version(*words: str) -> Schema:
    """Return the schema of a version, or of one of the words that may stand in for it."""
    forms: list[Schema] = [{"type": "number"}, {"type": "string", "pattern": r"^\d+(\.\d+){0,3}$"}]
    if words:
        forms.append({"enum": list(words)})
    return {"anyOf": [*forms, TEMPLATE]}


def _short_or_long(short: str, **keys: Schema) -> Schema:
    """Return the schema of a setting that is a mapping of these keys, or a plain value for its `short` key."""
    return {"anyOf": [keys[short], mapping(**keys)]}


def _one_or_several(item: Schema) -> Schema:
    return {"anyOf": [item, {"type": "array", "items": item}, {"type": "string", "pattern": ","}]}


def _driver() -> Schema:
    return _short_or_long(
        "version",
        version=_version("auto", "unmanaged"),
        source=choice("nvidia", "distro"),
        modules=choice("auto", "open", "proprietary"),
        replace_runfile=FLAG,
        state=choice("present", "absent"),
    )


def _cudnn() -> Schema:
    return _short_or_long(
        "version",
        version=_version("auto", "unmanaged"),
        method=choice("archive", "apt"),
        archive=_TEXT,
        sha256=_TEXT,
        state=choice("present", "absent"),
    )


def _toolkit() -> Schema:
    return _short_or_long(
        "version",
        version=_version("auto", "unmanaged"),
        local_repo={"type": ["boolean", "string"]},
        sha256=_TEXT,
        components=_WORDS,
        cudnn=_cudnn(),
        state=choice("present", "absent"),
    )


def _mirror() -> Schema:
    urls = dict.fromkeys(("apt", "nvidia", "conda", "pypi", "torch"), _TEXT)
    urls["channels"] = {"type": "object"}
    one_mirror = _short_or_long("preset", preset=_TEXT, **urls)
    return _short_or_long(
        "preset",
        preset=_one_or_several(one_mirror),
        **urls,
        proxy=_TEXT,
        ca=_TEXT,
        sha256={"type": "object"},
        huggingface=_TEXT,
        cache={"type": ["boolean", "string", "object"]},
    )


def _conda() -> Schema:
    return _short_or_long(
        "distribution",
        distribution=choice("miniforge", "miniconda", "anaconda", "unmanaged"),
        version=_REF,
        prefix=_TEXT,
        shared=FLAG,
        channels=_WORDS,
        accept_tos=FLAG,
        state=choice("present", "absent"),
    )


def _envs() -> Schema:
    framework = _short_or_long("version", version={"type": ["string", "number"], "examples": ["latest"]}, source=_TEXT)
    build = mapping(
        isolation=FLAG,
        needs=_WORDS,
        environment={"type": "object"},
        jobs={"type": ["integer", "string"]},
        git=_TEXT,
        ref=_REF,
        command=_TEXT,
        wheel=_TEXT,
    )
    env = mapping(
        python=_version(),
        **dict.fromkeys(FRAMEWORKS, framework),
        conda=_WORDS,
        pip=_WORDS,
        channels=_WORDS,
        users=_WORDS,
        file=_short_or_long(
            "path",
            path=_TEXT,
            installer=choice("pip", "conda"),
            build_strings=FLAG,
            extras=_WORDS,
            groups=_WORDS,
            without=_WORDS,
        ),
        repo=_short_or_long("url", url=_TEXT, ref=_REF, path=_TEXT),
        as_of={"type": "string", "examples": ["commit", "2024-05-01"]},
        build={"type": "object", "additionalProperties": {"anyOf": [build, FLAG]}},
        jupyter=FLAG,
        venv=_TEXT,
        variables={"type": ["object", "null"]},
        renamed_from=_REF,
        shared=FLAG,
        adopt=FLAG,
        state=choice("present", "absent"),
    )
    by_name = {"type": ["object", "null"], "additionalProperties": {"anyOf": [env, {"type": "null"}, TEMPLATE]}}
    return {"anyOf": [by_name, TEMPLATE]}


def _settings() -> dict[str, _Setting]:
    return {
        "driver": _Setting("The NVIDIA driver: auto, a branch, an exact version or unmanaged", _driver()),
        "cuda": _Setting("The toolkit, or a list whose first is the default", _one_or_several(_toolkit())),
        "cudnn": _Setting("The toolkits' cuDNN", _cudnn()),
        "mirror": _Setting("Where to download from: official, a preset, a list, auto, or URLs", _mirror()),
        "conda": _Setting("Which conda each account gets", _conda()),
        "envs": _Setting("conda envs and virtualenvs, by name", _envs()),
        "gpu_users": _Setting("The accounts that get the exports and envs; by default the SSH user", _WORDS),
        "shell_exports": _Setting("Variables for those accounts' shells", {"type": ["object", "string", "null"]}),
        "ld_library_path": _Setting(
            "Where LD_LIBRARY_PATH is set; auto is only in envs that need it",
            choice("auto", "global", "never"),
        ),
        "reboot": _Setting("Whether apply may reboot", choice("auto", "never")),
        "gpu": _Setting("none treats the host as having no GPU", choice("auto", "none")),
        "compatibility": _Setting(
            "warn goes on despite every conflict of versions, and waive despite those listed",
            {"anyOf": [choice("strict", "warn"), mapping(waive=_WORDS)]},
        ),
        "roles": _Setting("The roles to apply, in order, in place of the default ones", _WORDS),
        "extra_roles": _Setting("Roles to apply after the default or given ones, before the checks", _WORDS),
        "drain_roles": _Setting("Roles to run before a disruptive step", _WORDS),
        "resume_roles": _Setting("Roles to run once the host is verified again", _WORDS),
    }


@cache
def setting_names() -> frozenset[str]:
    return frozenset(_settings())


def _keys_in(schema: Schema) -> set[str]:
    keys = set(schema.get("properties", ()))
    for alternative in schema.get("anyOf", ()):
        keys |= _keys_in(alternative)
    return keys


def keys_of_setting(name: str) -> set[str]:
    """Return the keys of a setting's long form."""
    return _keys_in(_settings()[name].schema)


def variables_schema() -> Schema:
    """Return the schema of a host's or a group's variables. Any variable that is not a setting is the user's own."""
    properties = {name: {"description": setting.description, **setting.schema} for name, setting in _settings().items()}
    return {"type": ["object", "null"], "properties": properties}


def inventory_schema() -> Schema:
    """Return the schema of a whole inventory file."""
    variables_reference = {"$ref": "#/definitions/variables"}
    group_reference = {"$ref": "#/definitions/group"}
    group = mapping(
        hosts={"type": ["object", "string", "null"], "additionalProperties": variables_reference},
        vars=variables_reference,
        children={"type": ["object", "string", "null"], "additionalProperties": group_reference},
    )
    group["type"] = ["object", "null"]  # a group may be empty
    definitions = {"variables": variables_schema(), "group": group}
    return {"type": "object", "additionalProperties": group_reference, "definitions": definitions}
