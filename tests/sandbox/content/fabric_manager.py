"""Fabric Manager's packages. Installing one neither enables nor starts its service."""

from ..sources import numbers, render
from .archives import Tree
from .debs import Package

FIRST_BRANCH = 450
UNSUFFIXED_FROM = 580


def nvidia_packages(driver: str) -> list[Package]:
    branch = numbers(driver)[0]
    if branch < FIRST_BRANCH:
        return []
    return _packages(driver, f"{driver}-1", "" if branch >= UNSUFFIXED_FROM else f"-{branch}", [])


def ubuntu_packages(driver: str, version: str) -> list[Package]:
    branch = numbers(driver)[0]
    return _packages(driver, version, f"-{branch}", [f"nvidia-kernel-common-{branch}-server (= {version})"])


def _packages(driver: str, version: str, suffix: str, needs: list[str]) -> list[Package]:
    files: Tree = {
        "usr/bin/nv-fabricmanager": render("packages/nv-fabricmanager.sh", version=driver),
        "lib/systemd/system/nvidia-fabricmanager.service": render("packages/nvidia-fabricmanager.service"),
    }
    return [
        Package(f"nvidia-fabricmanager{suffix}", version, needs, files, excludes=["nvidia-fabricmanager"]),
        Package(f"libnvidia-nscq{suffix}", version, excludes=["libnvidia-nscq"]),
    ]
