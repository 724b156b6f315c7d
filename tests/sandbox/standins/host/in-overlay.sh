#!/bin/sh
# Usage: in-overlay.sh OVERLAY_OPTIONS MOUNT_POINT. Runs the layer's setup.sh inside the layer.
set -eu
mount -t overlay -o "$1" layer "$2"
mount --bind /dev/null "$2/dev/null"
exec env -i PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive chroot "$2" sh /setup/setup.sh
