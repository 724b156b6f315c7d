"""The commands that would build a stack without provision."""

import posixpath
import shlex
from collections.abc import Iterator

from provision.model.facts import Facts
from provision.model.settings import EnvWish, Settings
from provision.model.stack import Env, Stack, Toolkit
from provision.model.versions import cut
from provision.stack import packaging, sources
from provision.stack.contents import contents_of
from provision.stack.cudnn import apt_packages
from provision.stack.sources import Mirror
from provision.stack.tables import Tables
from provision.stack.toolkit_packages import cublas_versions, toolkit_packages


def _apt(*packages: str) -> str:
    return f"sudo apt-get install -y {shlex.join(packages)}"


def _pin(name: str, packages: str, version: str) -> str:
    """Naming a version to apt does not hold for the packages that it depends on."""
    text = rf"Package: {packages}\nPin: version {version}*\nPin-Priority: 1001\n"
    return f"printf '{text}' | sudo tee /etc/apt/preferences.d/00-{name}"


def _cudnn(toolkit: Toolkit, mirror: Mirror, facts: Facts) -> Iterator[str]:
    if toolkit.cudnn and toolkit.cudnn.method == "apt":
        yield from [_pin("cudnn", "libcudnn*", toolkit.cudnn.version)] * ("." in toolkit.cudnn.version)
        yield _apt(*apt_packages(toolkit.cudnn.version, toolkit.version))
    elif toolkit.cudnn:
        url, home = str(sources.nvidia_file(toolkit.cudnn.archive, mirror, facts)), f"/usr/local/cuda-{toolkit.version}"
        yield f"wget -c {shlex.quote(url)}"
        yield f"mkdir -p cudnn && tar -xf {shlex.quote(posixpath.basename(url))} -C cudnn --strip-components=1"
        yield f"sudo cp -P cudnn/include/cudnn*.h {home}/include/ && sudo cp -P cudnn/lib*/libcudnn* {home}/lib64/"
        yield f"sudo chmod a+r {home}/include/cudnn*.h {home}/lib64/libcudnn* && rm -r cudnn"
        yield "sudo ldconfig"


def _ubuntu(stack: Stack, mirror: Mirror, facts: Facts, tables: Tables) -> Iterator[str]:
    driver = stack.driver if stack.driver and not stack.driver.kept else None
    add_repository = []
    if stack.toolkits or (driver and driver.source == "nvidia"):
        keyring = sources.repository(mirror, facts, tables)["keyring_package"]
        add_repository = [f"wget -c {keyring} && sudo dpkg -i {posixpath.basename(keyring)}", "sudo apt-get update"]
    if driver:
        yield "printf 'blacklist nouveau\\noptions nouveau modeset=0\\n' | sudo tee /etc/modprobe.d/no-nouveau.conf"
        yield "sudo update-initramfs -u -k all"
        # Ubuntu's driver goes in first: NVIDIA's repository would outrank it.
        yield from add_repository if driver.source == "nvidia" else ["sudo apt-get update"]
        compiler = "gcc-$(grep -oP 'CC_VERSION_TEXT=.*\\) \\K\\d+' /boot/config-$(uname -r))"
        yield f"{_apt('make', 'gcc')} linux-headers-$(uname -r)" + f" {compiler}" * (facts.release == "22.04")
        if driver.source == "nvidia":
            yield _pin("nvidia-driver", "cuda-drivers* *nvidia* libcuda1-*", driver.version)
        yield _apt(*(spec.partition("=")[0] for spec in packaging.driver_packages(driver, facts)))
    yield from add_repository if not driver or driver.source != "nvidia" else ()
    for toolkit in stack.toolkits:
        for name, version in cublas_versions(toolkit, [each.version for each in stack.toolkits]).items():
            yield _pin(name, name, version.removesuffix("*"))
        yield _apt(
            *toolkit_packages(toolkit),
            *([f"gcc-{toolkit.gcc}", f"g++-{toolkit.gcc}"] if toolkit.gcc else ["g++"]),
        )
        yield from _cudnn(toolkit, mirror, facts)
    for toolkit in stack.toolkits[:1]:
        home = f"/usr/local/cuda-{toolkit.version}"
        yield f"echo 'export CUDA_HOME={home} PATH={home}/bin:$PATH' >> ~/.bashrc"
    yield from ["sudo reboot"] * bool(driver)


def _windows(stack: Stack) -> Iterator[str]:
    if stack.driver:
        yield f"# Install driver {stack.driver.version} or later from https://www.nvidia.com/drivers"
    for toolkit in stack.toolkits:
        needed = any(env.toolkit == toolkit.version for env in stack.envs)
        yield f"# Install CUDA {toolkit.version} from https://developer.nvidia.com/cuda-toolkit-archive" + (
            "; choose Custom, and untick its own driver" if needed else ", if you compile CUDA code"
        )
        if toolkit.cudnn and needed:
            folder = rf"C:\Program Files\NVIDIA GPU Computing Toolkit\CUDA\v{toolkit.version}"
            yield f"# Unpack cuDNN {toolkit.cudnn.version} from NVIDIA's cuDNN archive into {folder}"


def _windows_join(words: list[str]) -> str:
    return " ".join(word if shlex.quote(word) == word else '"' + word.replace('"', "'") + '"' for word in words)


def _env(settings: Settings, wish: EnvWish, env: Env, stack: Stack, mirror: Mirror, windows: bool) -> Iterator[str]:
    contents, join = contents_of(settings, wish, env, mirror), _windows_join if windows else shlex.join
    channels = [word for name in contents.channels for word in ("-c", mirror.channels.get(name, name))]
    specs = [
        spec.rpartition("::")[2] if spec.partition("::")[0] in mirror.channels else spec for spec in contents.conda
    ]
    limits = [spec for spec in contents.conda_constraints if not spec.startswith("cuda-version")]
    create = ["conda", "create", "-y", "-n", env.name, "--override-channels", *channels, f"python={env.python}"]
    hint = f"CONDA_OVERRIDE_CUDA={stack.newest_cuda} " * bool(specs and stack.newest_cuda and not windows)
    yield hint + join([*create, *dict.fromkeys(["pip", *specs, *limits])])
    yield join(["conda", "activate", env.name])
    folders = [f"/usr/local/cuda-{env.toolkit}/lib64"] * bool(env.toolkit)
    folders += [
        f"$CONDA_PREFIX/{x.format(python=cut(env.python, 2))}" for f in env.frameworks for x in f.library_folders
    ]
    if folders and not windows:
        yield f'conda env config vars set LD_LIBRARY_PATH="{":".join(folders)}"'
        yield f"conda deactivate && conda activate {env.name}"
    if wanted := [*(wheel.source for wheel in contents.wheels), *contents.frameworks, *contents.pip]:
        if wish.pip_hashes:
            yield "# pip checks the file's hashes only if it is given the file itself, with -r"
        options = [word for word in contents.pip_options if word != "--require-hashes"]
        yield join(["python", "-m", "pip", "install", *options, *wanted])


def commands(settings: Settings, facts: Facts, stack: Stack, tables: Tables) -> list[str]:
    mirror, windows = sources.mirror_for(settings.mirror), facts.distribution == "windows"
    lines = list(_windows(stack) if windows else _ubuntu(stack, mirror, facts, tables))
    for wish, env in zip(settings.present_envs, stack.envs, strict=True):
        lines += _env(settings, wish, env, stack, mirror, windows)
    return lines
