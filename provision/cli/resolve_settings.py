"""Reads the arguments of `provision resolve` as the settings that an inventory would give."""

import re
from argparse import Namespace
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from provision.inventory.envfiles.environment_file import read_environment_file
from provision.inventory.envfiles.listing import Line, Listing
from provision.inventory.envfiles.requirements_file import RequirementsReader
from provision.inventory.fields import Field
from provision.inventory.settings.env_file import with_listing
from provision.inventory.settings.envs import read_env
from provision.inventory.settings.mirror import read_mirror
from provision.inventory.settings.system import read_cudnn, read_driver, read_toolkits
from provision.model.errors import Citation, InputError, Place, bad_input
from provision.model.pip_spec import name_of
from provision.model.projects import FileSpec
from provision.model.settings import LATEST, CondaSettings, EnvSpec, Settings
from provision.model.values import PlacedDict
from provision.stack.frameworks.registry import FRAMEWORKS, definition_of, definitions, framework_called, is_cpu_package

ENV_NAME = "work"

_SPEC_PLACE = Place("SPEC")
# A name with at most one version: `torch`, `jax[cuda12]`, `tensorflow==1.8.*`, `torch@2.5` or `python 3.11`.
_SIMPLE_SPEC = re.compile(
    r"(?P<name>[A-Za-z][\w.-]*?)"
    r"(?:\[(?P<extra>\w[\w-]*)\])?"
    r"(?:\s*(?:===?|=|:|@|\s)\s*(?P<version>latest|\d[\w.+]*?)(?:\.\*)?)?"
)
# conda's name for torch before a range, as in `pytorch>=2`.
_PYTORCH_WITH_RANGE = re.compile(r"^pytorch(?=[<>!~])")
_TYPO_SIMILARITY = 0.79


def _add_requirement(listing: Listing, text: str) -> None:
    RequirementsReader(listing, Path()).read_line(Line(text, _SPEC_PLACE))


def _framework_version(framework: str, package: str, extra: str, version: str) -> str:
    """Return the version as an inventory gives it, with the build that the package's name or its extra stands for."""
    definition = definition_of(framework)
    build = definition.build_of_extra(extra) or definition.build_of_package(package)
    if build and package in definition.pip_names:
        return f"{version}+{build}"
    return version


def _refuse_misspelt_framework(name: str) -> None:
    """Raise if the name is nearly a framework's. It would otherwise pass as some package of pip's."""
    known_names = list(FRAMEWORKS)
    for definition in definitions():
        known_names += definition.conda_names
    for similar in get_close_matches(name, known_names, cutoff=_TYPO_SIMILARITY):
        if abs(len(similar) - len(name)) <= 1:
            raise bad_input(f"`{name}` is not a framework", _SPEC_PLACE, f"did you mean `{similar}`?")


def _read_spec(text: str, env_keys: PlacedDict, listing: Listing) -> None:
    """Add one SPEC to the env. Python and the frameworks become its keys, and the rest are pip's requirements."""
    match = _SIMPLE_SPEC.fullmatch(text.strip())
    if not match:
        _add_requirement(listing, _PYTORCH_WITH_RANGE.sub("torch", text))
        return
    name = match["name"].lower().replace("_", "-")
    if name in ("cuda", "cudnn", "driver"):
        hint = f"write `--{name} {match['version'] or 'VERSION'}`"
        raise bad_input(f"`{text}` is not a package", _SPEC_PLACE, hint)

    key = "python" if name == "python" else framework_called(name)
    if not key:
        _refuse_misspelt_framework(name)
        _add_requirement(listing, text)
        return
    if key in env_keys:
        raise bad_input(f"{key} is given twice", _SPEC_PLACE, "remove one")
    version = match["version"] or LATEST
    if key in FRAMEWORKS:
        version = _framework_version(key, name, match["extra"] or "", version)
    env_keys.put(key, version, _SPEC_PLACE)


def _as_requirement(framework: str, version: str) -> str:
    if version == LATEST:
        return framework
    if version.count(".") < 2:  # 2.5 stands for any 2.5.x
        return f"{framework}=={version}.*"
    return f"{framework}=={version}"


def _frameworks_in(env_keys: PlacedDict) -> list[str]:
    return [key for key in env_keys if key in FRAMEWORKS]


def _join_frameworks_to_companions(env_keys: PlacedDict, listing: Listing) -> None:
    """Make a framework a requirement if a companion such as torchvision is one, so that they are solved together."""
    for framework in _frameworks_in(env_keys):
        companions = definition_of(framework).companions
        if any(name_of(line.text) in companions for line in listing.pip):
            _add_requirement(listing, _as_requirement(framework, env_keys.pop(framework)))


def _set_source(env_keys: PlacedDict, source: str) -> None:
    frameworks = _frameworks_in(env_keys)
    if not frameworks:
        raise bad_input("there is no framework to take from it", Place("--source"), "name one, as in `torch==2.5`")
    for framework in frameworks:
        env_keys[framework] = {"version": env_keys[framework], "source": source}


def _refuse_flags_without_their_source(arguments: Namespace) -> None:
    if arguments.ref is not None and not arguments.repo:
        raise bad_input("there is no repository to take it from", Place("--ref"), "add --repo URL")
    if arguments.file or arguments.repo:
        return
    for flag in ("extra", "group", "without"):
        if getattr(arguments, flag):
            raise bad_input("there is no file to apply it to", Place(f"--{flag}"), "add --file FILE or --repo URL")


def _names_in(flag: str, values: list[str]) -> tuple[str, ...]:
    """Return the names of a flag that may repeat, and whose value may list several with commas."""
    names = [word.text() for word in _flag(flag, ",".join(values)).words()]
    return tuple(dict.fromkeys(names))


def _file_choice(arguments: Namespace) -> FileSpec:
    """Return what the flags say of the environment file. With --repo, its path is inside the repository."""
    return FileSpec(
        path=arguments.file,
        extras=_names_in("extra", arguments.extra),
        groups=_names_in("group", arguments.group),
        without=_names_in("without", arguments.without),
        cite=Citation(Place("--file" if arguments.file else "--repo")),
    )


def _add_repo(env_keys: PlacedDict, arguments: Namespace, specs: Listing) -> None:
    folder = Path(arguments.repo).expanduser()
    repo = PlacedDict(Place("--repo"))
    repo.put("url", str(folder.absolute()) if folder.is_dir() else arguments.repo, Place("--repo"))
    if arguments.ref is not None:
        repo.put("ref", arguments.ref, Place("--ref"))
    env_keys.put("repo", repo, Place("--repo"))
    addresses = [listed.wheel.source for listed in specs.wheels]
    env_keys.put("pip", [*(line.text for line in specs.pip), *addresses], _SPEC_PLACE)


def _file_with_specs(name: str, choice: FileSpec, specs: Listing) -> Listing:
    """Return a file's listing with the SPECs added. Each replaces the file's line for its package."""
    listing = read_environment_file(Path(name).expanduser(), choice)
    replaced = {name_of(line.text) for line in specs.pip} - {None}
    listing.pip = [*(line for line in listing.pip if name_of(line.text) not in replaced), *specs.pip]
    listing.constraints = [line for line in listing.constraints if name_of(line.text) not in replaced]
    listing.wheels += specs.wheels
    listing.pip_options += specs.pip_options
    listing.notes += specs.notes
    return listing


def _may_be_a_helper(text: str, arguments: Namespace) -> bool:
    """Return whether a SPEC is a package such as tensorflow-cpu, which stays as it is beside another framework."""
    if not is_cpu_package(name_of(text) or ""):
        return False
    others = [name_of(other) or "" for other in arguments.specs if other != text]
    return bool(arguments.file or arguments.repo or any(map(framework_called, others)))


def _read_env(arguments: Namespace) -> EnvSpec | None:
    """Return the env that the arguments describe, or None if they ask only about the system."""
    _refuse_flags_without_their_source(arguments)
    choice = _file_choice(arguments)
    env_keys = PlacedDict()
    listing = Listing()
    for text in arguments.specs:
        if _may_be_a_helper(text, arguments):
            _add_requirement(listing, text)
        else:
            _read_spec(text, env_keys, listing)
    if not arguments.file and not arguments.repo and not arguments.source:
        _join_frameworks_to_companions(env_keys, listing)
    if listing.problems:
        raise InputError(*listing.problems)

    own_pip = tuple(line.text for line in listing.pip)
    if arguments.repo:
        _add_repo(env_keys, arguments, listing)
    elif arguments.file:
        listing = _file_with_specs(arguments.file, choice, listing)
    if arguments.as_of:
        env_keys.put("as_of", arguments.as_of, Place("--as-of"))
    if arguments.python:
        env_keys.put("python", arguments.python, Place("--python"))
    if arguments.source:
        _set_source(env_keys, arguments.source)
    env = read_env(Field(ENV_NAME, env_keys, _SPEC_PLACE), Path(), accept_tos=True)
    if arguments.repo:
        return replace(env, repo_file=choice)
    if listing != Listing():
        return replace(with_listing(env, listing, choice), own_pip=own_pip)
    return env if env_keys else None


def _flag(name: str, text: str) -> Field:
    return Field(name, text, Place(f"--{name}"))


def _has_no_gpu(cards: list[str]) -> bool:
    no_cards = [card for card in cards if card.lower() in ("none", "cpu")]
    if no_cards and len(no_cards) < len(cards):
        raise bad_input("`none` does not go with a card", Place("--gpu"), "remove one")
    return bool(no_cards)


def read_settings(arguments: Namespace) -> Settings:
    # Nothing is installed here, so no terms are really accepted. The answer says where they apply.
    settings = Settings(conda=CondaSettings(accept_tos=True))
    if arguments.driver is not None:
        settings = replace(settings, driver=read_driver(_flag("driver", arguments.driver)))
    if arguments.cuda is not None:
        settings = replace(settings, toolkits=read_toolkits(_flag("cuda", arguments.cuda), Path()))
    if arguments.cudnn is not None:
        settings = replace(settings, cudnn=read_cudnn(_flag("cudnn", arguments.cudnn), Path()))
    if arguments.mirror is not None:
        settings = replace(settings, mirror=read_mirror(_flag("mirror", arguments.mirror), Path()))
    if _has_no_gpu(arguments.gpu):
        settings = replace(settings, gpu="none")
    env = _read_env(arguments)
    if env:
        settings = replace(settings, envs=(env,))
    return settings
