#!/bin/sh
# Makes a Debian folder into a host that can boot in qemu. It runs in that folder, before there is a disk.
# Usage: set-up.sh VERSION_OF_LINUX_IMAGE_AMD64
set -eu

echo box >/etc/hostname
printf '127.0.0.1 localhost\n127.0.1.1 box\n' >/etc/hosts
printf 'LABEL=root / ext4 defaults 0 0\nLABEL=ESP /boot/efi vfat umask=0077 0 0\n' >/etc/fstab
mkdir -p /boot/efi

printf '[Match]\nName=en*\n\n[Network]\nDHCP=ipv4\n' >/etc/systemd/network/wired.network
systemctl enable systemd-networkd.service
# A timer that takes apt's lock would make a test's time depend on the hour.
systemctl mask apt-daily.timer apt-daily-upgrade.timer
# With no card, these two try to load the nvidia module again and again, which adds minutes to an emulated boot.
systemctl mask systemd-modules-load.service nvidia-persistenced.service
echo 'Acquire::Languages "none";' >/etc/apt/apt.conf.d/no-translations

useradd --create-home --shell /bin/bash lab
echo 'lab ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/lab
chmod 0440 /etc/sudoers.d/lab
# Each machine has its own login key, which qemu hands over through its firmware configuration device.
cat >/etc/ssh/sshd_config.d/key-from-qemu.conf <<END
AuthorizedKeysCommand /bin/cat /sys/firmware/qemu_fw_cfg/by_name/opt/lab/authorized_keys/raw
AuthorizedKeysCommandUser root
END

# Debian's default initramfs holds hundreds of disk drivers, and takes minutes to build under emulation.
echo MODULES=list >/etc/initramfs-tools/conf.d/few-modules
printf '%s\n' virtio_pci virtio_blk ext4 qemu_fw_cfg >>/etc/initramfs-tools/modules

# depmod reads every module each time that it runs, so those for hardware that qemu does not have are left out.
for folder in sound net/netfilter drivers/comedi drivers/gpu/drm/amd drivers/gpu/drm/i915 drivers/gpu/drm/radeon \
    drivers/hid drivers/hwmon drivers/iio drivers/infiniband drivers/isdn drivers/media drivers/net/ethernet \
    drivers/net/usb drivers/net/wireless drivers/scsi drivers/staging drivers/usb fs/btrfs fs/xfs; do
    echo "path-exclude=/lib/modules/*/kernel/$folder/*"
done >/etc/dpkg/dpkg.cfg.d/few-modules
# nouveau does not load without these two.
for module in cec/core/cec.ko rc/rc-core.ko; do
    echo "path-include=/lib/modules/*/kernel/drivers/media/$module"
done >>/etc/dpkg/dpkg.cfg.d/few-modules
# Each kernel recommends AppArmor, which compiles its profiles at boot.
printf 'Package: apparmor\nPin: release *\nPin-Priority: -1\n' >/etc/apt/preferences.d/no-apparmor

# With random addresses qemu translates each program anew whenever it starts, which makes scripts three times slower.
mkdir -p /etc/default/grub.d
cat >/etc/default/grub.d/emulated.cfg <<END
GRUB_TIMEOUT=1
GRUB_TERMINAL=console
GRUB_CMDLINE_LINUX="console=ttyS0 norandmaps mitigations=off tsc=reliable"
END

# DKMS reads this after the package's dkms.conf. Only the compiler's step is replaced.
mkdir -p /etc/dkms
cat >/etc/dkms/nvidia-current.conf <<'END'
MAKE[0]="cp /var/cache/compiled-modules/$PACKAGE_VERSION/$kernelver/*.ko ."
END

apt-get -qq update
apt-get -qq install "linux-image-amd64=$1"
apt-get clean
apt-cache gencaches
