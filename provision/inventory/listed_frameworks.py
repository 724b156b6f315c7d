"""The frameworks in an environment file, each with the lines that belong to its build."""

import re
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from provision.inventory.listing import Line, Listing
from provision.model import pip_spec
from provision.model.conda_spec import CondaSpec
from provision.model.errors import InputError, Problem
from provision.model.frameworks import COMPANIONS, CONDA_NAMES, PIP_NAMES, build_in, build_named
from provision.model.settings import CPU, LATEST, WHEEL, FrameworkWish
from provision.model.versions import at_least, matches

_TOOLKIT = r"cudatoolkit|cudnn|cuda-version|cuda\d{2,3}|nccl"
_RUNTIME = r"cuda-(cudart|cupti|libraries|nvrtc|nvtx|runtime|opencl)"
_RUNTIME += r"|lib(cublas|cufft|cufile|curand|cusolver|cusparse|npp|nvjpeg|nvjitlink)"
_WHEELS = (
    r"nvidia-(cuda-[a-z-]+|cu(blas|dnn|fft|file|rand|solver|sparse|sparselt)|nccl|nvjitlink|nvshmem|nvtx)(-cu\d\d)?"
)
_CONDA_PARTS = {
    "torch": rf"pytorch-(cuda|mutex)|_pytorch_select|cpuonly|libtorch|torchtriton|{_TOOLKIT}|{_RUNTIME}",
    "tensorflow": rf"tensorflow-(base|estimator)|_tflow_select|{_TOOLKIT}",
    "jax": _TOOLKIT,
    "caffe": _TOOLKIT,
}
_PIP_PARTS = {
    "torch": rf"(pytorch-)?triton|{_WHEELS}",
    "tensorflow": _WHEELS,
    "jax": rf"jaxlib|jax-cuda\d\d-\w+|{_WHEELS}",
    "caffe": "",
}
_SELECTORS = ("pytorch-cuda", "cuda-version", "cudatoolkit")


def _padded(version: str) -> str:
    """To pip and conda, `==1.15` is 1.15.0."""
    number = re.match(r"\d+(\.\d+)*", version)
    parts = (number[0] if number else "0").split(".")
    return ".".join(parts + ["0"] * (3 - len(parts)))


def _pip_version(requirement: Requirement) -> tuple[str, str, str | None]:
    """The version, the range and the build."""
    clauses = list(requirement.specifier)
    exact = [clause for clause in clauses if clause.operator in ("==", "===") and "*" not in clause.version]
    if exact:  # the others admit it, or the lines would have been refused
        clauses = [max(exact, key=lambda clause: len(clause.version))]
    if len(clauses) != 1 or clauses[0].operator not in ("==", "==="):
        return LATEST, ",".join(sorted(re.sub(r"\+.*", "", str(clause)) for clause in clauses)), None
    version, _, local = clauses[0].version.partition("+")
    if version.endswith(".*"):
        return version[:-2], "", None
    return _padded(version), "", build_in(local)


def _conda_range(spec: CondaSpec) -> str:
    """Return a spec's range in pip's spelling."""
    if len(spec.alternatives) != 1 or spec.pinned:
        return ""
    clauses = []
    for sign, number in spec.alternatives[0]:
        stem = number.rstrip(".*")
        if not stem:
            continue
        is_series = sign == "=" or (number.endswith("*") and sign in ("", "==", "!="))
        clauses.append(f"{'==' if sign in ('', '=') else sign}{stem}{'.*' if is_series else ''}")
    return ",".join(clauses)


def _channel(name: str, spec: CondaSpec, channels: list[str]) -> str:
    known = [re.sub(r"^https?://.*/(pytorch|conda-forge)/?$", r"\1", channel) for channel in channels]
    if spec.channel:
        return spec.channel
    if re.match(r"py\d\.?\d+_(cuda\d+\.|cpu)", spec.build) and name == "torch":
        return "pytorch"
    if name == "torch" and "pytorch" in known and spec.build == "*" and not at_least(spec.pinned or "0", "2.6"):
        return "pytorch"
    general = [channel for channel in known if channel in ("conda-forge", "defaults")]
    if name == "caffe" and spec.name == "caffe-gpu":
        return "defaults"
    return "conda-forge" if re.match(r"cuda\d+_?(py|mkl|gen)", spec.build) else next(iter(general), "conda-forge")


class FrameworkLines:
    """The lines of one framework. `conda` and `pip` map package names to lines."""

    def __init__(self, name: str, listing: Listing, conda: dict[str, Line], pip: dict[str, Line]) -> None:
        self.name, self.listing, self.conda, self.pip = name, listing, conda, pip
        self.companions = COMPANIONS if name == "torch" else ()
        self.in_conda = [n for n in (*CONDA_NAMES[name], *self.companions) if n in conda]
        self.in_pip = [n for n in (*PIP_NAMES[name], *self.companions, *["jaxlib"] * (name == "jax")) if n in pip]
        self.wheel = next((entry for entry in listing.wheels if entry[0].name in PIP_NAMES[name]), None)
        self.conda_parts = [n for n in conda if re.fullmatch(_CONDA_PARTS[name], n)]
        self.pip_parts = [n for n in pip if re.fullmatch(_PIP_PARTS[name], n)]

    @property
    def listed(self) -> bool:
        return bool(self.in_conda or self.in_pip or self.wheel)

    def _selected_build(self) -> str | None:
        if self.name == "torch" and ("cpuonly" in self.conda or "pytorch-cpu" in self.conda):
            return CPU
        pins = (CondaSpec.parse(self.conda[name].text).pinned for name in _SELECTORS if name in self.conda)
        old_style = (f"cu{name[4:]}" for name in self.conda if re.fullmatch(r"cuda\d{2,3}", name))
        return next((build_named(pin) for pin in pins if pin and "." in pin), next(old_style, None))

    def _from_conda(self) -> FrameworkWish:
        specs = {name: CondaSpec.parse(self.conda[name].text) for name in self.in_conda}
        own = [spec for name, spec in specs.items() if name not in self.companions]
        main = next((spec for spec in own if spec.pinned), own[0] if own else CondaSpec.parse("pytorch"))
        exact = [name for name, spec in specs.items() if spec.build != "*"]
        cpu_name = any(name.endswith("-cpu") for name in specs)
        return FrameworkWish(
            name=self.name,
            version=_padded(main.pinned)
            if main.pinned and main.alternatives[0][0] == ("==", main.pinned)
            else main.pinned or LATEST,
            source=_channel(self.name, main, self.listing.channels),
            cite=self.conda.get(main.name, self.conda[self.in_conda[0]]).cite,
            build=next(filter(None, (build_in(spec.build) for spec in own)), None),
            range=_conda_range(main),
            likely_build=CPU if cpu_name else self._selected_build(),
            companions={
                name: specs[name].pinned or _conda_range(specs[name]) for name in self.companions if name in specs
            },
            conda=tuple(self.conda[name].text for name in (*exact, *self.conda_parts)),
        )

    def _companion_versions(self) -> dict[str, str]:
        found = {name: "" for name in self.companions if name in self.conda}
        for name in filter(self.pip.__contains__, self.companions):
            version, span, _ = _pip_version(Requirement(self.pip[name].text))
            is_series = version != LATEST and version.count(".") < 2
            found[name] = f"=={version}.*" if is_series else span if version == LATEST else version
        return found

    def _from_pip(self) -> FrameworkWish:
        requirements = {name: Requirement(self.pip[name].text) for name in self.in_pip}
        own = [name for name in requirements if name not in self.companions]
        main = next((name for name in own if requirements[name].specifier), next(iter(own), None))
        version, span, _ = _pip_version(requirements[main]) if main else (LATEST, "", None)
        build = next(filter(None, (_pip_version(each)[2] for each in requirements.values())), None)
        sites = [option[-1] for option in self.listing.pip_options if re.search(r"pytorch", option[-1])]
        likely = next(filter(None, map(build_in, sites)), self._selected_build()) if self.name == "torch" else None
        parts = [self.pip[name].text for name in self.pip_parts]
        if self.name == "jax":
            extras = " ".join([*(extra for each in requirements.values() for extra in each.extras), *self.pip_parts])
            series = re.search(r"cuda(\d\d)", extras)
            build = f"cu{series[1]}" if series else build and build[:4]
            parts += [self.pip["jax"].text] * bool(
                "jax" in self.pip and series and not at_least(version + ".99", "0.4.30")
            )
        return FrameworkWish(
            name=self.name,
            version=version,
            cite=self.pip[main or self.in_pip[0]].cite,
            build=build,
            range=span,
            likely_build=CPU if "tensorflow-cpu" in requirements else likely,
            companions=self._companion_versions(),
            conda=tuple(self.conda[name].text for name in self.conda_parts if self.name == "tensorflow"),
            pip=tuple(parts),
        )

    def _pip_has_the_last_word(self) -> bool:
        """In an export that lists both, pip's copy was installed over conda's."""
        in_conda, in_pip = ([n for n in names if n not in self.companions] for names in (self.in_conda, self.in_pip))
        if not in_conda or not in_pip:
            return bool(in_pip) or not self.in_conda
        ours, theirs = self._from_pip(), self._from_conda()
        return bool(ours.build) or not (ours.version == LATEST or matches(ours.version, theirs.version))

    def wish(self) -> FrameworkWish:
        if self.wheel:
            wheel, line = self.wheel
            version = wheel.version.partition("+")[0]
            return FrameworkWish(
                self.name, version, WHEEL, line.cite, wheel=wheel, companions=self._companion_versions()
            )
        return self._from_pip() if self._pip_has_the_last_word() else self._from_conda()

    def refuse_what_cannot_be_chosen(self) -> None:
        """The resolver chooses among releases, by one version or one range."""
        hint = f"name a release here or with `{self.name}` beside `file`, or give a wheel's URL"
        for name in self.in_conda:
            if len(CondaSpec.parse(self.conda[name].text).alternatives) > 1:
                raise InputError(Problem("a framework cannot be listed with `|`", (self.conda[name].cite,), hint=hint))
        for name in self.in_pip:
            for clause in Requirement(self.pip[name].text).specifier:
                if clause.operator == "==" and "*" not in clause.version and Version(clause.version).is_prerelease:
                    message = f"{name} {clause.version} is a pre-release, whose build cannot be chosen"
                    raise InputError(Problem(message, (self.pip[name].cite,), hint=hint))

    def other_extras(self) -> list[Line]:
        """Return a line for the extras that do not choose a build, and so are not the resolver's to answer for."""
        lines = []
        for name in self.in_pip:
            extras = sorted(x for x in Requirement(self.pip[name].text).extras if not re.search("cuda|cpu|gpu", x))
            if extras:
                lines.append(replace(self.pip[name], text=f"{name}[{','.join(extras)}]"))
        return lines

    def taken(self, wish: FrameworkWish, overridden: bool) -> set[Line]:
        """The lines that the resolver now answers for."""
        from_pip = wish.source in ("pip", WHEEL) or overridden
        conda_parts = self.conda_parts if self.name == "tensorflow" or self.in_conda else []
        pip = [*self.in_pip, *self.pip_parts] if from_pip else [n for n in self.in_pip if n not in self.companions]
        lines = {self.conda[name] for name in (*self.in_conda, *conda_parts)} | {self.pip[name] for name in pip}
        return lines | ({self.wheel[1]} if self.wheel else set())

    def overridden_by(self, wish: FrameworkWish) -> FrameworkWish:
        names = [name for name in self.companions if name in self.conda or name in self.pip]
        return replace(wish, companions=dict.fromkeys(names, "")) if not wish.build and not wish.wheel else wish


def _merged(one: Line, other: Line) -> Line:
    """Return one line that asks for all that two do, at the place of the one that names a version."""
    first, second = Requirement(one.text), Requirement(other.text)
    extras = ",".join(sorted(first.extras | second.extras))
    text = f"{first.name}[{extras}]" if extras else first.name
    cited = one if "==" in str(first.specifier) else other
    return replace(cited, text=text + str(first.specifier & second.specifier))


def by_pip_name(lines: list[Line], constraints: list[Line]) -> dict[str, Line]:
    """Return a line for each package. Where it is listed twice, or constrained, that line stands for them all."""
    named: dict[str, Line] = {}
    for line, is_constraint in [*((line, False) for line in lines), *((line, True) for line in constraints)]:
        requirement = pip_spec.parse(line.text)
        if requirement is None or requirement.url:
            continue
        name = canonicalize_name(requirement.name)
        if name in named:
            named[name] = _merged(named[name], line)
        elif not is_constraint:
            named[name] = line
    return named


def by_conda_name(lines: list[Line]) -> dict[str, Line]:
    """Return a line for each package. Where it is listed twice, that is the pinned one, or one with both ranges."""
    named: dict[str, Line] = {}
    for line in lines:
        spec = CondaSpec.parse(line.text)
        earlier = CondaSpec.parse(named[spec.name].text) if spec.name in named else None
        if earlier is None or earlier.version == "*" or len(spec.pinned or "") > len(earlier.pinned or ""):
            named[spec.name] = line
        elif not earlier.pinned and spec.version != "*":
            named[spec.name] = replace(line, text=f"{earlier.without_build()},{spec.version}")
    return named
