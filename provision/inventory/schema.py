"""A JSON Schema of the YAML inventory, for editors. It knows shapes; `validate` also knows what fits together."""

from functools import cache
from typing import Any

from provision.model.frameworks import FRAMEWORKS

Schema = dict[str, Any]
DRAFT = "http://json-schema.org/draft-07/schema#"
TEMPLATE: Schema = {"type": "string", "pattern": r"\{[{%]"}
_TEXT: Schema = {"type": "string"}
_WORDS: Schema = {"type": ["string", "array", "null"], "items": {"type": ["string", "number"]}}
FLAG: Schema = {"anyOf": [{"type": "boolean"}, {"enum": ["yes", "no", "true", "false", "on", "off", 0, 1]}, TEMPLATE]}


def choice(*words: str) -> Schema:
    return {"anyOf": [{"enum": list(words)}, TEMPLATE]}


def _version(*words: str) -> Schema:
    typed = {"type": "string", "pattern": r"^\d+(\.\d+){0,3}$"}
    return {"anyOf": [{"type": "number"}, typed, *[{"enum": list(words)}] * bool(words), TEMPLATE]}


def mapping(**keys: Schema) -> Schema:
    return {"type": "object", "properties": keys, "additionalProperties": False}


def _either(short: str, **keys: Schema) -> Schema:
    """A setting whose plain value stands for its `short` key."""
    return {"anyOf": [keys[short], mapping(**keys)]}


def _listed(item: Schema) -> Schema:
    return {"anyOf": [item, {"type": "array", "items": item}, {"type": "string", "pattern": ","}]}


def _settings() -> dict[str, tuple[str, Schema]]:
    managed, state = _version("auto", "unmanaged"), choice("present", "absent")
    cudnn = _either("version", version=managed, method=choice("archive", "apt"), archive=_TEXT, sha256=_TEXT)
    modules = choice("auto", "open", "proprietary")
    driver = _either(
        "version", version=managed, source=choice("nvidia", "distro"), modules=modules, replace_runfile=FLAG
    )
    local_repo = {"type": ["boolean", "string"]}
    toolkit = _either(
        "version", version=managed, local_repo=local_repo, sha256=_TEXT, components=_WORDS, cudnn=cudnn, state=state
    )
    urls = dict.fromkeys(("apt", "nvidia", "conda", "pypi", "torch"), _TEXT) | {"channels": {"type": "object"}}
    presets = _listed(_either("preset", preset=_TEXT, **urls))
    mirror = _either(
        "preset",
        preset=presets,
        **urls,
        proxy=_TEXT,
        ca=_TEXT,
        sha256={"type": "object"},
        cache={"type": ["boolean", "string", "object"]},
    )
    distribution = choice("miniforge", "miniconda", "anaconda", "unmanaged")
    conda = _either("distribution", distribution=distribution, prefix=_TEXT, channels=_WORDS, accept_tos=FLAG)
    framework = _either("version", version={"type": ["string", "number"], "examples": ["latest"]}, source=_TEXT)
    env = mapping(
        python=_version(),
        **dict.fromkeys(FRAMEWORKS, framework),
        **dict.fromkeys(("conda", "pip", "channels", "users"), _WORDS),
        file=_either("path", path=_TEXT, installer=choice("pip", "conda"), build_strings=FLAG),
        shared=FLAG,
        adopt=FLAG,
        state=state,
    )
    envs = {"type": ["object", "null"], "additionalProperties": {"anyOf": [env, {"type": "null"}, TEMPLATE]}}
    return {
        "driver": ("The NVIDIA driver: auto, a branch, an exact version or unmanaged", driver),
        "cuda": ("The toolkit, or a list whose first is the default", _listed(toolkit)),
        "cudnn": ("The toolkits' cuDNN", cudnn),
        "mirror": ("Where to download from: official, a preset, a list, auto, or URLs", mirror),
        "conda": ("Which conda each account gets", conda),
        "envs": ("conda envs, by name", {"anyOf": [envs, TEMPLATE]}),
        "gpu_users": ("The accounts that get the exports and envs; by default the SSH user", _WORDS),
        "ld_library_path": (
            "Where LD_LIBRARY_PATH is set; auto is only in envs that need it",
            choice("auto", "global", "never"),
        ),
        "reboot": ("Whether apply may reboot", choice("auto", "never")),
        "gpu": ("none treats the host as having no GPU", choice("auto", "none")),
        "compatibility": (
            "warn goes on despite every conflict of versions, and waive despite those listed",
            {"anyOf": [choice("strict", "warn"), mapping(waive=_WORDS)]},
        ),
        "roles": ("The roles to apply, in order, in place of the default ones", _WORDS),
        "extra_roles": ("Roles to apply after the default or given ones, before the checks", _WORDS),
        "drain_roles": ("Roles to run before a disruptive step", _WORDS),
        "resume_roles": ("Roles to run once the host is verified again", _WORDS),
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
    return _keys_in(_settings()[name][1])


def variables_schema() -> Schema:
    """Other variables are the user's own."""
    known = {name: {"description": text, **shape} for name, (text, shape) in _settings().items()}
    return {"type": ["object", "null"], "properties": known}


def inventory_schema() -> Schema:
    variables, group = ({"$ref": f"#/definitions/{name}"} for name in ("variables", "group"))
    parts = mapping(
        hosts={"type": ["object", "string", "null"], "additionalProperties": variables},
        vars=variables,
        children={"type": ["object", "string", "null"], "additionalProperties": group},
    )
    definitions = {"variables": variables_schema(), "group": parts | {"type": ["object", "null"]}}
    return {"type": "object", "additionalProperties": group, "definitions": definitions}
