#!/bin/sh
# Stand-in Fabric Manager. libcuda looks for its PID file, which systemd removes when the service stops.
set -eu

fail() {
    echo "$*" >&2
    exit 1
}

case "${1-}" in
-v | --version)
    echo "Fabric Manager version is : @VERSION@"
    exit 0
    ;;
esac

[ -e /sys/module/nvidia/version ] ||
    fail "request to query NVSwitch device information from NVSwitch driver failed with error:" \
        "Failed to load the requested module [NV_ERR_MODULE_LOAD_FAILED]"
[ -e /run/sandbox/nvswitch ] ||
    fail "request to query NVSwitch device information from NVSwitch driver failed with error:" \
        "WARNING Nothing to do [NV_WARN_NOTHING_TO_DO]"
driver=$(cat /sys/module/nvidia/version)
# A Fabric Manager whose version is a bare branch number serves the whole branch.
[ "$driver" = @VERSION@ ] || [ "${driver%%.*}" = @VERSION@ ] ||
    fail "fabric manager NVIDIA GPU driver interface version @VERSION@ don't match with driver version $driver." \
        "Please update with matching NVIDIA driver package."
if grep -qs SW_MNG /sys/class/infiniband/*/device/vpd; then
    [ -d /sys/module/ib_umad ] ||
        fail 'Kernel module "ib_umad" has not been loaded, fabric manager cannot be started'
    [ -x /opt/nvidia/nvlsm/sbin/nvlsm ] ||
        fail '"/opt/nvidia/nvlsm/sbin/nvlsm" does not exist. Please install the nvlsm package.'
fi
sleep infinity &
echo $! >/run/nvidia-fabricmanager/nv-fabricmanager.pid
