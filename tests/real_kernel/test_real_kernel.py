"""`apply`, `update`, `verify` and `doctor` on a machine with real firmware, GRUB, kernels and DKMS, and no GPU.

The tests share one file so that one pytest worker runs them all, one machine at a time.
"""

import pytest

from .conftest import ROLES
from .machine import NAME

pytestmark = pytest.mark.real

NO_DEVICE = "could not insert 'nvidia_current': No such device"
KEY_REJECTED = "could not insert 'nvidia_current': Key was rejected by service"


def doctor(project, expect=1):
    return project.run("doctor", "--json", inventory=NAME, expect=expect).host()


def kernels_with_the_module(machine):
    """Go by the files, and not by what DKMS or provision believe."""
    paths = machine.run("ls /lib/modules/*/updates/dkms/nvidia-current.ko").split()
    return {path.split("/")[3] for path in paths}


def kernels_in_boot(machine):
    paths = machine.run("ls /boot/vmlinuz-*").split()
    return {path.removeprefix("/boot/vmlinuz-") for path in paths}


def test_a_driver_that_finds_no_gpu_is_reported_after_one_reboot(applied):
    host = applied.result.host()
    assert applied.result.code == 1
    assert NO_DEVICE in host["error"]
    assert host["reboot"] and applied.reboots == 1


def test_grub_passes_over_a_kernel_until_it_has_the_module(project, boot, applied):
    old, new = applied.disk.offer.old_kernel, applied.disk.offer.new_kernel
    machine = boot(applied.disk)

    # Without this option apt would bring the headers too, as their metapackage has the same source as the image.
    machine.run(f"apt-get -qq install -o APT::Get::Upgrade-By-Source-Package=false linux-image-{new}")
    assert kernels_in_boot(machine) == {old, new}
    assert kernels_with_the_module(machine) == {old}
    machine.reboot()
    assert machine.running_kernel() == old
    notes = [link["evidence"] for link in doctor(project)["links"] if link["name"] == "next boot"]
    assert any(new in note and f"{old} boots in its place" in note for note in notes), notes

    # The headers do not run update-grub, so only the guard's hook in apt can change GRUB's choice.
    machine.run(f"apt-get -qq install linux-headers-{new}")
    assert kernels_with_the_module(machine) == {old, new}
    machine.reboot()
    assert machine.running_kernel() == new
    assert NO_DEVICE in machine.attempt("modprobe nvidia").stderr


def test_update_installs_the_kernel_with_its_module_and_boots_it(project, boot, applied):
    old, new = applied.disk.offer.old_kernel, applied.disk.offer.new_kernel
    machine = boot(applied.disk)

    # The run gets as far as it can without a GPU: the new kernel's module is loaded, and finds none.
    result = project.run("update", "--json", "--yes", expect=1)
    assert result.summaries()[0].startswith(f"install kernel {new}")
    assert NO_DEVICE in result.host()["error"]
    assert machine.running_kernel() == new
    assert machine.boot_count() == 2
    assert kernels_with_the_module(machine) == {old, new}
    assert machine.run("dpkg --audit") == ""


def test_update_leaves_out_a_kernel_for_which_the_module_does_not_build(project, boot, applied):
    old, new = applied.disk.offer.old_kernel, applied.disk.offer.new_kernel
    machine = boot(applied.disk)
    machine.run(f"rm -r /var/cache/compiled-modules/*/{new}")

    result = project.run("update", "--json", "--yes", "--no-reboot", expect=3)
    pending = " ".join(result.host()["pending"])
    assert f"kernel {old} stays" in pending and f"does not build for {new}" in pending
    assert kernels_in_boot(machine) == {old}
    assert new not in machine.run("cat /boot/grub/grub.cfg")
    assert machine.run("dpkg --audit") == ""


def test_with_no_gpu_verify_fails_and_apply_does_not_reboot_again(project, boot, applied):
    machine = boot(applied.disk)

    verified = project.run("verify", "--json", expect=1)
    failed = verified.checks("failed")
    assert "the nvidia kernel module is not loaded" in failed
    assert any("CUDA_ERROR_NO_DEVICE" in text for text in failed), failed
    assert verified.checks("ok") == []

    # This machine does not try the module at boot, as a stock one would, so the kernel has yet to say anything.
    machine.attempt("modprobe nvidia")
    broken = doctor(project)["broken"]
    assert broken["name"] == "loaded module"
    assert "NVRM: No NVIDIA GPU found" in broken["evidence"]

    again = project.apply("--yes", expect=1)
    assert NO_DEVICE in again.host()["error"]
    assert again.summaries() == []
    assert machine.boot_count() == 1


def test_secure_boot_rejects_the_module_of_dkms(project, boot, applied):
    machine = boot(applied.disk, secure_boot=True)
    assert machine.run("mokutil --sb-state") == "SecureBoot enabled"
    assert KEY_REJECTED in machine.attempt("modprobe nvidia").stderr

    broken = doctor(project)["broken"]
    assert broken["name"] == "loaded module"
    assert "Secure Boot is on" in broken["evidence"] and "key is rejected" in broken["evidence"]
    assert "enrol" in broken["remedy"]
    assert "Ubuntu" not in broken["evidence"] + broken["remedy"]

    # The installed driver is kept.
    packages = machine.run("dpkg-query --show")
    assert KEY_REJECTED in project.apply("--yes", expect=1).host()["error"]
    assert machine.run("dpkg-query --show") == packages


def test_under_secure_boot_no_card_needs_nothing_and_a_new_driver_is_refused(project, boot, bare_disk):
    machine = boot(bare_disk, secure_boot=True)
    assert machine.run("mokutil --sb-state") == "SecureBoot enabled"
    read_state = "dpkg-query --show; find /etc/apt /etc/default /etc/modprobe.d /boot -type f -printf '%p %T@\\n'"
    before = machine.run(read_state)

    project.inventory(NAME, roles=ROLES)
    project.assert_converged()
    assert "no NVIDIA GPU" in project.run("verify").out
    assert doctor(project, expect=0)["broken"] is None

    machine.add_card()
    (project.folder / "inventory.lock").unlink()
    assert "Secure Boot would reject the driver" in project.apply("--yes", expect=2).err
    assert machine.run(read_state) == before
    assert machine.boot_count() == 1


def test_apply_takes_a_bare_host_from_nouveau_to_the_driver(project, boot, bare_disk):
    old = bare_disk.offer.old_kernel
    machine = boot(bare_disk)
    machine.add_card()
    assert "nouveau" in machine.run("lsmod").split()

    result = project.apply("--yes", expect=1)
    assert NO_DEVICE in result.host()["error"]
    assert machine.boot_count() == 2
    assert "nouveau" not in machine.run("lsmod").split()
    # A newer kernel is pending, and installing it is left to `update`.
    assert kernels_in_boot(machine) == {old}
    assert kernels_with_the_module(machine) == {old}
    assert "provision-blacklist-nouveau.conf" in machine.run(f"lsinitramfs /boot/initrd.img-{old}")


def test_a_second_disk_and_an_nfs_server_are_mounted_captured_and_survived(project, boot, bare_disk):
    machine = boot(bare_disk)
    machine.run("""apt-get -qq update; apt-get -qq install nfs-kernel-server
        mkdir -p /srv/homes/ann; chown 1500:1500 /srv/homes/ann; chmod 700 /srv/homes/ann
        echo '/srv/homes 127.0.0.1(rw,no_subtree_check,root_squash)' > /etc/exports; exportfs -ra""")
    nfs = {"path": "/nfs", "src": "127.0.0.1:/srv/homes"}

    project.inventory(NAME, roles=["mounts"], mounts_list=[{"path": "/data", "src": "/dev/vdb"}])
    project.apply(expect=1)
    assert machine.attempt("blkid /dev/vdb").returncode == 2  # it is still blank
    assert "/data" not in machine.run("cat /etc/fstab")

    uuid = machine.run("mke2fs -q -t ext4 /dev/vdb; udevadm settle; blkid -s UUID -o value /dev/vdb")
    key = machine.run("cat ~lab/.ssh/authorized_keys 2>/dev/null || cat /etc/ssh/ssh_host_ed25519_key.pub")
    project.inventory(
        NAME,
        roles=["accounts", "mounts"],
        mounts_list=[{"path": "/data", "src": f"UUID={uuid}"}, nfs],
        accounts_users={"ann": {"uid": 1500, "gid": 1500, "home": "/nfs/ann", "keys": [key]}},
    )
    project.apply()
    assert machine.run("cat /srv/homes/ann/.ssh/authorized_keys") == key  # though root is squashed there
    project.assert_converged()

    machine.run("echo kept > /data/results; echo lost > /srv/results")
    captured = project.run("capture", "-o", "captured.yaml", "--json", inventory=NAME).host()
    lost = [loss["path"] for loss in captured["will_not_come_back"]]
    assert "/srv/results" in lost and not any(path.startswith(("/data", "/nfs")) for path in lost)
    assert any(place.endswith("/data, /nfs") for place in captured["not_searched"])
    assert f"UUID={uuid}" in (project.folder / "captured.yaml").read_text()

    machine.run("systemctl disable nfs-server")
    machine.reboot()
    assert machine.run("cat /data/results") == "kept"  # the host is up, though its server is not
    machine.run("systemctl start nfs-server")
    project.apply()
    assert machine.run("findmnt -no FSTYPE /nfs").startswith("nfs")


def test_docker_gets_a_runtime_and_settings_without_losing_a_container(project, boot, bare_disk):
    machine = boot(bare_disk)
    no_network = {"iptables": False, "bridge": "none"}  # this machine's kernel is installed without netfilter
    project.inventory(NAME, roles=["packages", "docker"], packages_apt=["busybox-static"], docker_settings=no_network)
    project.apply()
    project.assert_converged()
    run = "docker run --network none --security-opt apparmor=unconfined"  # this machine has no AppArmor
    machine.run(f"""tar -C /bin -c busybox | docker import - tiny
        {run} -d --name job tiny /busybox sleep 3000
        printf '#!/bin/sh\\nexec runc "$@"\\n' > /usr/bin/nvidia-container-runtime
        chmod +x /usr/bin/nvidia-container-runtime""")
    started = "docker inspect -f '{{.State.Running}} {{.State.StartedAt}}' job; cat /run/docker.pid"
    before = machine.run(started)

    # The role adds the runtime only beside a driver that works, so its two tasks are used by themselves.
    settings = {"path": "/etc/docker/daemon.json", "values": {"log-level": "warn"}, "nvidia_runtime": True}
    daemon = {"nvidia_runtime": True, "restart_for_settings": True}
    project.role([{"docker_settings": settings}, {"docker_daemon": daemon}])
    project.inventory(NAME, roles=["mine"], ansible_become=True)
    assert any("since it runs job" in warning for warning in project.apply().host()["warnings"])
    assert machine.run(started) == before
    assert machine.run(f"{run} --rm --runtime nvidia tiny /busybox echo hello") == "hello"

    machine.run("docker rm -f job")
    assert project.apply().summaries() == ["restart Docker, in which no container runs"]
    project.assert_converged()

    # Debian 12's Docker is too old to check a file beforehand, so this mistake shows when it is restarted.
    project.inventory(NAME, roles=["docker"], docker_settings={"no-such-setting": 1})
    project.run("apply", "--yes", expect=1)
    project.run("rollback", "--yes")
    assert machine.run(f"{run} --rm tiny /busybox echo hello") == "hello"

    project.inventory(NAME, roles=["docker"], docker_settings={"log-opts": {"max-size": "10m", "max-file": 3}})
    assert project.apply().passed("Docker runs")
