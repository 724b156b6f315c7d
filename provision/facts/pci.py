"""What the ids of PCI devices mean. A device is one entry of the agent's `pci_devices`."""

from typing import Any

NVIDIA_VENDOR = "0x10de"
AMD_VENDOR = "0x1002"

_DISPLAY_CLASS = "0x03"
_GPU_CLASSES = ("0x0300", "0x0302")  # VGA controllers and 3D controllers
_NVSWITCH_CLASS = "0x0680"
_PASSTHROUGH_DRIVERS = ("vfio-pci", "pci-stub")


def is_display_controller(device: dict[str, Any]) -> bool:
    return bool(device["class"].startswith(_DISPLAY_CLASS))


def is_gpu(device: dict[str, Any]) -> bool:
    """Return whether one of NVIDIA's devices is a GPU, and not, for example, the audio part of a card."""
    return bool(device["class"].startswith(_GPU_CLASSES))


def is_nvswitch(device: dict[str, Any]) -> bool:
    return bool(device["class"].startswith(_NVSWITCH_CLASS))


def is_passed_through(device: dict[str, Any]) -> bool:
    """Return whether the device is reserved for a virtual machine, and so is not this host's to use."""
    return device["driver"] in _PASSTHROUGH_DRIVERS
