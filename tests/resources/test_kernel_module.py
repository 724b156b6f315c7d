"""The `kernel_module` task."""

import shutil

import pytest

from tests.simulated.host import KERNEL, Output


def want(lab, state, name="nvidia", **arguments):
    lab.role([{"kernel_module": {"name": name, "state": state, "kernel": KERNEL, **arguments}}])


def put_on_disk(host, version, licence="NVIDIA"):
    host.programs["modinfo"] = lambda command: f"version:  {version}\nlicense:  {licence}\n"


def load(host, version):
    host.write("/sys/module/nvidia/version", f"{version}\n")
    host.write("/proc/driver/nvidia/version", f"NVRM version: NVIDIA UNIX x86_64 Kernel Module  {version}\n")


def test_a_module_that_dkms_wrongly_lists_as_installed_is_installed_again(lab, snapshot):
    def dkms(command):
        if command.argv[1] == "install":
            put_on_disk(lab.box, "580.1")
        return f"nvidia/570.1, {KERNEL}, x86_64: installed\nnvidia/580.1, {KERNEL}, x86_64: installed\n"

    lab.box.programs["dkms"] = dkms
    want(lab, "built", version="580")
    assert lab.plan() == snapshot
    lab.converge()
    assert lab.box.jobs == [f"dkms install --force -m nvidia -v 580.1 -k {KERNEL}", f"dkms autoinstall -k {KERNEL}"]


@pytest.mark.parametrize("has_dkms", [True, False])
def test_a_module_that_cannot_be_built(lab, snapshot, has_dkms):
    if has_dkms:
        lab.box.programs["dkms"] = lambda command: Output(stderr="Error! Bad return status for module build", status=10)
    want(lab, "built")
    assert lab.apply(expect=1).host()["error"] == snapshot


def test_a_module_is_loaded_without_a_reboot_where_a_boot_would_change_nothing(lab):
    put_on_disk(lab.box, "580.1")
    lab.box.programs["modprobe"] = lambda command: load(lab.box, "580.1")
    want(lab, "loaded")
    assert lab.converge().summaries() == ["load nvidia"]
    assert lab.box.boots == 1


def test_a_module_that_is_only_on_its_way_in_does_not_count_as_loaded(lab, snapshot):
    lab.box.write("/sys/module/nvidia/initstate", "coming\n")
    lab.box.programs["modprobe"] = lambda command: Output(stderr="could not insert 'nvidia': No such device", status=1)
    want(lab, "loaded")
    assert lab.apply(expect=1).host()["error"] == snapshot


@pytest.mark.parametrize(
    ("on_disk", "licence", "arguments", "reason"),
    [
        ("580.2", "NVIDIA", {}, "580.1 is loaded, not 580.2"),
        ("580.1", "NVIDIA", {"version": "595"}, "580.1 is loaded, not 595"),
        ("580.1", "Dual MIT/GPL", {}, "the proprietary module is loaded"),
    ],
)
def test_another_module_in_memory_asks_for_a_reboot(lab, on_disk, licence, arguments, reason):
    load(lab.box, "580.1")
    put_on_disk(lab.box, on_disk, licence)
    want(lab, "loaded", **arguments)
    assert lab.run("plan", "--json").summaries() == [f"reboot to reload nvidia: {reason}"]


def test_a_module_that_comes_back_at_boot_is_no_reason_to_reboot_again(lab, snapshot):
    lab.box.make_folder("/sys/module/nouveau")
    want(lab, "unloaded", name="nouveau")
    assert lab.apply("--yes", expect=1).host()["error"] == snapshot
    lab.apply("--yes", expect=1)
    assert lab.box.boots == 2
    shutil.rmtree(lab.box.disk.path("/sys/module/nouveau"))
    lab.assert_converged()
