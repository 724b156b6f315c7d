"""The arguments of `provision resolve`, as the settings and facts of an imagined host."""

import re
from argparse import Namespace
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from provision.inventory.env_settings import read_env
from provision.inventory.environment_file import read_environment_file
from provision.inventory.fields import Field
from provision.inventory.file_settings import with_listing
from provision.inventory.listing import Line, Listing
from provision.inventory.mirror_settings import read_mirror
from provision.inventory.requirements_file import RequirementsReader
from provision.inventory.system_settings import read_cudnn, read_driver, read_toolkits
from provision.model.errors import InputError, Place, bad_input
from provision.model.facts import Facts, InstalledDriver
from provision.model.frameworks import COMPANIONS, CONDA_NAMES, FRAMEWORKS, framework_of
from provision.model.pip_spec import name_of
from provision.model.settings import AUTO, LATEST, UNMANAGED, CondaWish, EnvWish, Settings
from provision.model.values import PlacedDict
from provision.model.versions import cut, major
from provision.stack.card_names import find_gpu
from provision.stack.cards import identify
from provision.stack.own_rows import FILE_NAME
from provision.stack.resolve import on_release
from provision.stack.tables import Tables

ENV = "work"
_CODENAMES = {
    "xenial": "16.04",
    "bionic": "18.04",
    "focal": "20.04",
    "jammy": "22.04",
    "noble": "24.04",
    "resolute": "26.04",
}
_SPEC = re.compile(r"([A-Za-z][\w.-]*?)(?:\[(\w[\w-]*)\])?(?:\s*(?:===?|=|:|@|\s)\s*(latest|\d[\w.+]*?)(?:\.\*)?)?")


def _read_spec(text: str, keys: PlacedDict, listing: Listing) -> None:
    """A framework's version means what it means in an inventory; the rest are pip's requirements."""
    place, found = Place("SPEC"), _SPEC.fullmatch(text.strip())
    name = found[1].lower().replace("_", "-") if found else ""
    key = "python" if name == "python" else framework_of({"tf": "tensorflow"}.get(name, name))
    if found and key:
        if key in keys:
            raise bad_input(f"{key} is given twice", place, "remove one")
        extra = re.match(r"cuda(\d\d)", found[2] or "")
        keys.put(key, (found[3] or LATEST) + (f"+cu{extra[1]}" if extra and key == "jax" else ""), place)
        return
    names = [*FRAMEWORKS, *(alias for aliases in CONDA_NAMES.values() for alias in aliases)]
    if name in ("cuda", "cudnn", "driver"):
        raise bad_input(f"`{text}` is not a package", place, f"write `--{name} {(found and found[3]) or 'VERSION'}`")
    if close := [x for x in get_close_matches(name, names, cutoff=0.79) if abs(len(x) - len(name)) <= 1]:
        raise bad_input(f"`{name}` is not a framework", place, f"did you mean `{close[0]}`?")
    RequirementsReader(listing, Path()).read_line(Line(re.sub(r"^pytorch(?=[<>!~])", "torch", text), place))


def _env(arguments: Namespace) -> EnvWish | None:
    keys = PlacedDict()
    listing = read_environment_file(Path(arguments.file).expanduser(), Place("--file")) if arguments.file else Listing()
    for text in arguments.specs:
        _read_spec(text, keys, listing)
    has_companions = any(name_of(line.text) in COMPANIONS for line in listing.pip)
    if "torch" in keys and has_companions and not (arguments.file or arguments.source):  # they are solved together
        version = keys.pop("torch")
        pin = "" if version == LATEST else f"=={version}" + ".*" * (version.count(".") < 2)
        RequirementsReader(listing, Path()).read_line(Line(f"torch{pin}", Place("SPEC")))
    if listing.problems:
        raise InputError(*listing.problems)
    if arguments.python:
        keys.put("python", arguments.python, Place("--python"))
    frameworks = [name for name in keys if name in FRAMEWORKS]
    if arguments.source and not frameworks:
        raise bad_input("there is no framework to take from it", Place("--source"), "name one, as in `torch==2.5`")
    for name in frameworks if arguments.source else ():
        keys[name] = {"version": keys[name], "source": arguments.source}
    env = read_env(Field(ENV, keys, Place("SPEC")), Path(), accept_tos=True)
    if listing != Listing():
        return with_listing(env, listing)
    return env if keys else None


def read_wishes(arguments: Namespace) -> Settings:
    readers: dict[str, Any] = {
        "driver": read_driver,
        "cuda": lambda field: read_toolkits(field, Path()),
        "cudnn": lambda field: read_cudnn(field, Path()),
        "mirror": lambda field: read_mirror(field, Path()),
    }
    given = {name: text for name in readers if (text := getattr(arguments, name)) is not None}
    values = {name: readers[name](Field(name, text, Place(f"--{name}"))) for name, text in given.items()}
    values["toolkits"] = values.pop("cuda", Settings.toolkits)
    no_gpu = [name.lower() for name in arguments.gpu if name.lower() in ("none", "cpu")]
    if no_gpu and len(no_gpu) < len(arguments.gpu):
        raise bad_input("`none` does not go with a card", Place("--gpu"), "remove one")
    env = _env(arguments)
    # Nothing is installed here, so no terms are accepted; the answer says where they apply.
    return Settings(
        **values, envs=(env,) if env else (), conda=CondaWish(accept_tos=True), gpu="none" if no_gpu else AUTO
    )


def _on_system(facts: Facts, tables: Tables, text: str) -> Facts:
    name = re.sub(r"[\s_:-]|lts", "", text.lower())
    if re.fullmatch(r"win(dows)?(\d+|server\d*)?", name):
        return replace(facts, distribution="windows")
    found = re.fullmatch(r"(?:ubuntu)?(?:(\d\d)(?:\.?(\d\d)(?:\.\d+)?)?|([a-z]+))", name)
    release = found and (_CODENAMES.get(found[3]) if found[3] else f"{found[1]}.{found[2] or '04'}")
    if not release or not tables.row("ubuntu", "releases", release=release):
        known = ", ".join(f"ubuntu{row['release']}" for row in tables.get("ubuntu", "releases"))
        hint = f"use one of: {known}, windows; or add the release in {FILE_NAME}"
        raise bad_input(f"the tables do not know the system `{text}`", Place("--os"), hint)
    return on_release(facts, tables, release)


def _with_given_driver(facts: Facts, settings: Settings, tables: Tables) -> Facts:
    """A real branch that this Ubuntu cannot install is taken to be there already."""
    version, rows = settings.driver.version, tables.get("ubuntu", "releases")
    offering = [row["release"] for row in rows if cut(version, 1) in (*row["nvidia"], *row["distro"])]
    if version in (AUTO, UNMANAGED) or not offering or facts.release in (None, *offering):
        return facts
    kinds = {identify(tables, gpu).open_modules for gpu in facts.gpus}
    modules = "open" if "required" in kinds or ("impossible" not in kinds and major(version) >= 560) else "proprietary"
    return replace(facts, driver=InstalledDriver(version, modules, "nvidia"))


def imagined_host(arguments: Namespace, system: str, settings: Settings, tables: Tables) -> Facts:
    names = arguments.gpu if settings.gpu == AUTO else []
    facts = Facts(gpus=tuple(find_gpu(tables, name, Place("--gpu")) for name in names))
    return _with_given_driver(_on_system(facts, tables, system), settings, tables)
