"""The `modprobe` task."""

import shutil

import pytest

from tests.simulated.host import Output


@pytest.fixture(autouse=True)
def _modules(lab):
    def modprobe(command):
        name = next(word for word in command.argv[1:] if not word.startswith("-"))
        if name == "missing":
            return Output(stderr="modprobe: FATAL: Module missing not found", status=1)
        if "--dry-run" in command.argv:
            return "" if name == "built_in" else f"insmod {name}.ko\n"
        if "--remove" in command.argv:
            shutil.rmtree(lab.box.disk.path(f"/sys/module/{name}"))
        else:
            lab.box.write(f"/sys/module/{name}/refcnt", "0\n")
        return None

    def is_gone_or_in_use(command):  # the test of a rollback's step
        path = command.argv[3]
        return Output(status=int(lab.box.has(path) and lab.box.read(path) == "0\n"))

    lab.box.programs.update(modprobe=modprobe, sh=is_gone_or_in_use)


def test_it_is_loaded_now_and_at_each_boot_and_rolled_back(lab, snapshot):
    old_options = "options nbd max_part=4\noptions other a=1\n"
    lab.box.write("/etc/modprobe.d/old.conf", old_options)
    lab.role([{"community.general.modprobe": {"name": "nbd", "params": "max_part=8", "persistent": "present"}}])
    assert lab.plan() == snapshot
    lab.converge()
    assert lab.box.jobs == ["modprobe -- nbd max_part=8"]
    assert lab.box.read("/etc/modules-load.d/nbd.conf") == "nbd\n"
    assert lab.box.read("/etc/modprobe.d/nbd.conf") == "options nbd max_part=8\n"
    assert lab.box.read("/etc/modprobe.d/old.conf") == f"#{old_options}"
    lab.run("rollback", "--yes")
    assert not lab.box.has("/sys/module/nbd") and not lab.box.has("/etc/modules-load.d/nbd.conf")
    assert lab.box.read("/etc/modprobe.d/old.conf") == old_options


def test_unloading_for_good_edits_the_file_behind_a_link(lab):
    lab.box.write("/sys/module/nbd/refcnt", "0\n")
    lab.box.write("/etc/modules", "loop\nnbd\n")
    lab.box.make_folder("/etc/modules-load.d")
    lab.box.disk.path("/etc/modules-load.d/modules.conf").symlink_to("../modules")
    lab.role([{"modprobe": {"name": "nbd", "state": "absent", "persistent": "absent"}}])
    lab.converge("--yes")
    assert lab.box.read("/etc/modules") == "loop\n#nbd\n"


def test_a_module_that_is_built_in_needs_nothing_and_a_missing_one_is_an_error(lab):
    lab.role([{"modprobe": {"name": "built_in"}}])
    lab.assert_converged()
    lab.role([{"modprobe": {"name": "missing"}}])
    assert "Module missing not found" in lab.error()
