#!/usr/bin/python3
"""Stand-in deviceQuery and bandwidthTest of CUDA @VERSION@, chosen by the file's name."""

import ctypes
import os
import sys
import time

MAJOR, MINOR = map(int, "@VERSION@".split("."))  # noqa: SIM905
TOO_OLD = 35
REASONS = {
    TOO_OLD: "CUDA driver version is insufficient for CUDA runtime version",
    100: "no CUDA-capable device is detected",
    101: "invalid device ordinal",
    802: "system not yet initialized",
    803: "system has unsupported display driver / cuda driver combination",
}
TRANSFER = 32 << 20


class Failure(Exception):
    pass


class Driver:
    def __init__(self):
        try:
            self.library = ctypes.CDLL("libcuda.so.1")
        except OSError:
            raise Failure(TOO_OLD) from None
        self.version = self.integer("cuDriverGetVersion")
        # From CUDA 11 any driver of the same major will do.
        if self.version < MAJOR * 1000 + (MINOR * 10 if MAJOR < 11 else 0):
            raise Failure(TOO_OLD)
        self.call("cuInit", 0)

    def call(self, function, *arguments):
        error = getattr(self.library, function)(*arguments)
        if error:
            raise Failure(error)

    def integer(self, function, *arguments):
        value = ctypes.c_int()
        self.call(function, ctypes.byref(value), *arguments)
        return value.value

    def name(self, device):
        name = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", name, len(name), device)
        return name.value.decode()


def device_query(driver):
    count = driver.integer("cuDeviceGetCount")
    version = "{}.{}".format(driver.version // 1000, driver.version % 1000 // 10)
    print("Detected {} CUDA Capable device(s)".format(count))
    for device in range(count):
        capability = [driver.integer("cuDeviceGetAttribute", number, device) for number in (75, 76)]
        print('\nDevice {}: "{}"'.format(device, driver.name(device)))
        print("  CUDA Driver Version / Runtime Version          {} / @VERSION@".format(version))
        print("  CUDA Capability Major/Minor version number:    {}.{}".format(*capability))
    summary = "deviceQuery, CUDA Driver = CUDART, CUDA Driver Version = {}, CUDA Runtime Version = @VERSION@"
    print("\n{}, NumDevs = {}\nResult = PASS".format(summary.format(version), count))


def bandwidth_test(driver):
    chosen = [word.partition("=")[2] for word in sys.argv[1:] if word.lstrip("-").startswith("device=")] or ["0"]
    for device in range(driver.integer("cuDeviceGetCount")) if chosen[0] == "all" else [int(chosen[0])]:
        print(" Device {}: {}\n Quick Mode\n".format(device, driver.name(device)))
        address, size, host = ctypes.c_uint64(), ctypes.c_size_t(TRANSFER), ctypes.create_string_buffer(TRANSFER)
        driver.call("cuCtxCreate_v2", ctypes.byref(ctypes.c_void_p()), 0, device)
        driver.call("cuMemAlloc_v2", ctypes.byref(address), size)
        copies = [
            ("Host to Device", "cuMemcpyHtoD_v2", address, host),
            ("Device to Host", "cuMemcpyDtoH_v2", host, address),
        ]
        for title, function, target, source in copies:
            start = time.perf_counter()
            driver.call(function, target, source, size)
            rate = TRANSFER / (time.perf_counter() - start) / (1 << 20)
            print(" {} Bandwidth, 1 Device(s)\n PINNED Memory Transfers".format(title))
            print("   Transfer Size (Bytes)\tBandwidth(MB/s)\n   {}\t\t\t{:.1f}\n".format(TRANSFER, rate))
    print("Result = PASS\n\nNOTE: The CUDA Samples are not meant for performance measurements.")


def main():
    print("{} Starting...\n".format(sys.argv[0]))
    try:
        (device_query if os.path.basename(sys.argv[0]) == "deviceQuery" else bandwidth_test)(Driver())
    except Failure as failure:
        error = failure.args[0]
        print("cudaGetDeviceCount returned {}\n-> {}\nResult = FAIL".format(error, REASONS.get(error, "unknown error")))
        sys.exit(1)


main()
