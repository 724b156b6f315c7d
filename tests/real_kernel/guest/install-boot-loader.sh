#!/bin/sh
# The only process of the disk's first boot, for which qemu loads the kernel itself. Installs shim and GRUB.
set -eu
export PATH=/usr/sbin:/usr/bin

mkfs.vfat -F 32 -n ESP /dev/vda1
mount -t vfat /dev/vda1 /boot/efi
# Each machine starts with no boot entry in its firmware variables, so shim goes on the removable path too.
grub-install --target=x86_64-efi --uefi-secure-boot --no-nvram --force-extra-removable
update-grub
umount /boot/efi
mount -o remount,ro /

echo "The boot loader is installed."
reboot --force --force
