"""The files in driver packages. data/driver_layouts.yaml says which package gets which."""

from dataclasses import dataclass

from ..sources import data, numbers, render
from . import libraries
from .archives import Link, Tree, under

LICENSES = {"": "NVIDIA", "-open": "Dual MIT/GPL"}
BLACKLIST_FILE = "lib/modprobe.d/nvidia-graphics-drivers.conf"
EGL_PLATFORMS = "usr/share/egl/egl_external_platform.d"


@dataclass(frozen=True)
class Build:
    release: str
    kind: str  # a key of LICENSES
    dkms_name: str
    architecture: str


def branch_of(release: str) -> int:
    return numbers(release)[0]


def dkms_scripts(build: Build) -> dict[str, str]:
    scripts = {}
    for script in ("postinst", "prerm"):
        scripts[script] = render(f"packages/nvidia-dkms.{script}", name=build.dkms_name, version=build.release)
    return scripts


def module_source(build: Build) -> Tree:
    return _dkms_conf(build, for_vgpu="no")


def grid_module_source(build: Build) -> Tree:
    return _dkms_conf(build, for_vgpu="yes")


def blacklist(build: Build) -> Tree:
    return _blacklist(["nouveau", "lbm-nouveau"])


def blacklist_with_nova(build: Build) -> Tree:
    return _blacklist(["nouveau", "lbm-nouveau", "nova", "nova_core"])


def firmware(build: Build) -> Tree:
    return {f"lib/firmware/nvidia/{build.release}/gsp_ga10x.bin": "Stand-in firmware.\n"}


def libcuda(build: Build) -> Tree:
    return _library(build, "libcuda.so.1", build.release, libraries.libcuda(build.release))


def nvml(build: Build) -> Tree:
    return _library(build, "libnvidia-ml.so.1", build.release)


def opengl(build: Build) -> Tree:
    return _library(build, "libEGL_nvidia.so.0", build.release)


def gpucomp(build: Build) -> Tree:
    filename = f"libnvidia-gpucomp.so.{build.release}"
    return under(_library_folder(build), {filename: libraries.stub_without_soname()})


def egl_gbm(build: Build) -> Tree:
    return _egl_platform(build, "gbm", "1.1.3", "15_nvidia_gbm.json")


def egl_xcb(build: Build) -> Tree:
    return _egl_platform(build, "xcb", "1.0.5", "20_nvidia_xcb.json")


def egl_xlib(build: Build) -> Tree:
    return _egl_platform(build, "xlib", "1.0.5", "20_nvidia_xlib.json")


def egl_wayland2(build: Build) -> Tree:
    return _egl_platform(build, "wayland2", "1.0.1", "09_nvidia_wayland2.json")


def nvidia_smi(build: Build) -> Tree:
    if build.architecture == "i386":
        return {}
    cuda = data("nvidia")["branches"][branch_of(build.release)]
    return {"usr/bin/nvidia-smi": render("packages/nvidia-smi.py", version=build.release, cuda=cuda)}


def persistenced(build: Build) -> Tree:
    return {
        "lib/systemd/system/nvidia-persistenced.service": render("packages/nvidia-persistenced.service"),
        "usr/bin/nvidia-persistenced": render("packages/nvidia-persistenced.sh"),
    }


def gridd(build: Build) -> Tree:
    return {
        "usr/bin/nvidia-gridd": "#!/bin/sh\n# Stand-in for the daemon that fetches a vGPU licence.\n",
        "etc/nvidia/gridd.conf.template": "# Copy this file to gridd.conf to configure licensing.\nFeatureType=0\n",
    }


def _dkms_conf(build: Build, for_vgpu: str) -> Tree:
    # Only Ubuntu 16.04's packages put the branch in the module's name.
    module = build.dkms_name.removesuffix("-srv").replace("-", "_")
    text = render(
        "packages/dkms.conf",
        name=build.dkms_name,
        version=build.release,
        module=module,
        license=LICENSES[build.kind],
        vgpu=for_vgpu,
    )
    return {f"usr/src/{build.dkms_name}-{build.release}/dkms.conf": text}


def _blacklist(modules: list[str]) -> Tree:
    lines = [f"blacklist {module}\n" for module in modules]
    lines += [f"alias {module} off\n" for module in modules]
    return {BLACKLIST_FILE: "".join(lines)}


def _library_folder(build: Build) -> str:
    if build.architecture == "i386":
        return "usr/lib/i386-linux-gnu"
    return "usr/lib/x86_64-linux-gnu"


def _library(build: Build, soname: str, version: str, content: bytes | None = None) -> Tree:
    if build.architecture == "i386":
        filename = f"{soname.partition('.so')[0]}.so.{version}"
        files: Tree = {soname: Link(filename), filename: "A stand-in for a 32-bit library.\n"}
    else:
        files = libraries.with_link(soname, version, content)
    return under(_library_folder(build), files)


def _egl_platform(build: Build, platform: str, version: str, description: str) -> Tree:
    soname = f"libnvidia-egl-{platform}.so.1"
    files = _library(build, soname, version)
    if build.architecture != "i386":
        files[f"{EGL_PLATFORMS}/{description}"] = f'{{"ICD": {{"library_path": "{soname}"}}}}\n'
    return files
