"""Query each GPU, launch a kernel on it and time a copy, through libcuda alone. Python 3.5+.

Usage: gpu_check.py PCI_ADDRESS...
"""

import ctypes
import os
import struct
import subprocess
import sys
import time
from typing import Any, Dict, Optional, Set

# out[i] = a[i] * b[i] + i. Old enough for every driver to compile, and exact, being integers.
PTX = b"""
.version 4.0
.target sm_30
.address_size 64
.visible .entry multiply_add(.param .u64 a, .param .u64 b, .param .u64 out)
{
    .reg .u32 %r<8>;
    .reg .u64 %rd<8>;
    ld.param.u64 %rd1, [a];
    ld.param.u64 %rd2, [b];
    ld.param.u64 %rd3, [out];
    cvta.to.global.u64 %rd1, %rd1;
    cvta.to.global.u64 %rd2, %rd2;
    cvta.to.global.u64 %rd3, %rd3;
    mov.u32 %r1, %ctaid.x;
    mov.u32 %r2, %ntid.x;
    mov.u32 %r3, %tid.x;
    mad.lo.u32 %r4, %r1, %r2, %r3;
    mul.wide.u32 %rd4, %r4, 4;
    add.u64 %rd5, %rd1, %rd4;
    add.u64 %rd6, %rd2, %rd4;
    add.u64 %rd7, %rd3, %rd4;
    ld.global.u32 %r5, [%rd5];
    ld.global.u32 %r6, [%rd6];
    mad.lo.u32 %r7, %r5, %r6, %r4;
    st.global.u32 [%rd7], %r7;
    ret;
}
"""
BLOCKS = 8
THREADS = 128
COPY_BYTES = 32 << 20
COPY_ROUNDS = 4
BUSY_PERCENT = 50
# The numbers of attributes, for cuDeviceGetAttribute.
MULTIPROCESSORS = 16
CAPABILITY_MAJOR = 75
CAPABILITY_MINOR = 76
# Error codes. Out of memory, or held exclusively, is what a GPU that is in use answers.
NO_ROOM = (2, 46, 101, 216)
CAUSES = {
    100: "the kernel module is not loaded, or it has no GPU",
    802: "Fabric Manager is not running at the driver's version",
    803: "the loaded module and the libraries differ; reboot",
    804: "a forward-compatibility libcuda is ahead of the driver's own",
}


class CudaError(Exception):
    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


class Cuda:
    def __init__(self) -> None:
        self.library = ctypes.CDLL("libcuda.so.1")

    def call(self, function: str, *arguments: Any) -> None:
        code = getattr(self.library, function)(*arguments)
        if not code:
            return
        name = ctypes.c_char_p()
        self.library.cuGetErrorName(code, ctypes.byref(name))
        message = "{} returned {} {}".format(function, code, (name.value or b"").decode()).strip()
        if code in CAUSES:
            message += ": " + CAUSES[code]
        raise CudaError(message, code)

    def get(self, result_type: Any, function: str, *arguments: Any) -> Any:
        """Call a function that writes its result through its first argument, and return that result."""
        result = result_type()
        self.call(function, ctypes.byref(result), *arguments)
        return result

    def text(self, function: str, device: Any) -> str:
        buffer = ctypes.create_string_buffer(256)
        self.call(function, buffer, len(buffer), device)
        return buffer.value.decode()

    def allocate(self, size: int) -> Any:
        return self.get(ctypes.c_uint64, "cuMemAlloc_v2", ctypes.c_size_t(size))


def short_address(address: str) -> str:
    """Return a PCI address with a domain of four digits. sysfs, libcuda and nvidia-smi pad it differently."""
    domain, rest = address.strip().lower().split(":", 1)
    return "{:04x}:{}".format(int(domain, 16), rest)


def ask_nvidia_smi(query: str) -> Optional[str]:
    try:
        command = ["nvidia-smi", query, "--format=csv,noheader,nounits"]
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, timeout=30).decode()
    except (OSError, subprocess.SubprocessError):
        return None


def values_by_address(query: str) -> Dict[str, str]:
    """Return nvidia-smi's answer to a query for a PCI address and one value."""
    values = {}
    for line in (ask_nvidia_smi(query) or "").splitlines():
        if ":" in line:
            cells = line.split(", ")
            values[short_address(cells[0])] = cells[-1]
    return values


def busy_gpus() -> Set[str]:
    busy = set(values_by_address("--query-compute-apps=gpu_bus_id,pid"))
    # A container cannot see its neighbours' processes, so load counts too.
    for address, percent in values_by_address("--query-gpu=pci.bus_id,utilization.gpu").items():
        if percent.isdigit() and int(percent) > BUSY_PERCENT:
            busy.add(address)
    return busy


def describe(cuda: Cuda, device: Any) -> str:
    def attribute(number: int) -> int:
        return int(cuda.get(ctypes.c_int, "cuDeviceGetAttribute", number, device).value)

    return "{}, capability {}.{}, {} SMs, {:.0f} GiB".format(
        cuda.text("cuDeviceGetName", device),
        attribute(CAPABILITY_MAJOR),
        attribute(CAPABILITY_MINOR),
        attribute(MULTIPROCESSORS),
        cuda.get(ctypes.c_size_t, "cuDeviceTotalMem_v2", device).value / 2**30,
    )


def run_kernel(cuda: Cuda, a: bytes, b: bytes) -> bytes:
    size = ctypes.c_size_t(len(a))
    buffers = [cuda.allocate(len(a)) for _ in range(3)]
    a_buffer, b_buffer, out_buffer = buffers
    cuda.call("cuMemcpyHtoD_v2", a_buffer, a, size)
    cuda.call("cuMemcpyHtoD_v2", b_buffer, b, size)

    module = cuda.get(ctypes.c_void_p, "cuModuleLoadData", PTX)
    kernel = cuda.get(ctypes.c_void_p, "cuModuleGetFunction", module, b"multiply_add")
    parameters = (ctypes.c_void_p * 3)(*[ctypes.addressof(buffer) for buffer in buffers])
    cuda.call("cuLaunchKernel", kernel, BLOCKS, 1, 1, THREADS, 1, 1, 0, None, parameters, None)
    cuda.call("cuCtxSynchronize")

    output = ctypes.create_string_buffer(len(a))
    cuda.call("cuMemcpyDtoH_v2", output, out_buffer, size)
    return output.raw


def count_wrong_results(cuda: Cuda) -> int:
    """Run the kernel on random numbers, and return how many of its results differ from Python's."""
    count = BLOCKS * THREADS
    layout = struct.Struct("={}I".format(count))
    a_bytes = os.urandom(layout.size)
    b_bytes = os.urandom(layout.size)
    results = layout.unpack(run_kernel(cuda, a_bytes, b_bytes))
    a = layout.unpack(a_bytes)
    b = layout.unpack(b_bytes)
    wrong = [i for i in range(count) if results[i] != (a[i] * b[i] + i) % 2**32]
    return len(wrong)


def bandwidth(cuda: Cuda) -> str:
    size = ctypes.c_size_t(COPY_BYTES)
    pinned = cuda.get(ctypes.c_void_p, "cuMemAllocHost_v2", size)
    buffer = cuda.allocate(COPY_BYTES)

    def rate(function: str, target: Any, source: Any) -> float:
        times = []
        for _ in range(COPY_ROUNDS):
            start = time.perf_counter()
            cuda.call(function, target, source, size)
            times.append(time.perf_counter() - start)
        return COPY_BYTES / min(times) / 1e9

    to_gpu = rate("cuMemcpyHtoD_v2", buffer, pinned)
    back = rate("cuMemcpyDtoH_v2", pinned, buffer)
    cuda.call("cuMemFreeHost", pinned)
    return "{:.1f} GB/s to the GPU, {:.1f} GB/s back".format(to_gpu, back)


def check_gpu(cuda: Cuda, device: Any, label: str, busy: bool) -> bool:
    """Print how the card did, and return whether it had room for the test."""
    print("ok: {}: {}".format(label, describe(cuda, device)))
    context = None
    try:
        context = cuda.get(ctypes.c_void_p, "cuCtxCreate_v2", 0, device)
        wrong = count_wrong_results(cuda)
        if wrong:
            print("failed: {}: the kernel gave {} wrong results of {}".format(label, wrong, BLOCKS * THREADS))
        elif busy:
            print("ok: {}: kernel result is right".format(label))
            print("skipped: {}: bandwidth, because the GPU is in use".format(label))
        else:
            print("ok: {}: kernel result is right; {}".format(label, bandwidth(cuda)))
    except CudaError as error:
        if busy and error.code in NO_ROOM:
            print("skipped: {}: kernel and bandwidth, because the GPU is in use ({})".format(label, error))
            return False
        print("failed: {}: {}".format(label, error))
    finally:
        if context is not None:
            cuda.library.cuCtxDestroy_v2(context)
    return True


def main() -> None:
    busy = busy_gpus()
    unseen = {short_address(address) for address in sys.argv[1:]}
    os.environ["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"  # number them as nvidia-smi does
    os.environ["CUDA_CACHE_DISABLE"] = "1"  # leave no compiled kernel in the home
    had_room = []
    try:
        cuda = Cuda()
        cuda.call("cuInit", 0)
        for index in range(cuda.get(ctypes.c_int, "cuDeviceGetCount").value):
            device = cuda.get(ctypes.c_int, "cuDeviceGet", index)
            address = short_address(cuda.text("cuDeviceGetPCIBusId", device))
            unseen.discard(address)
            had_room.append(check_gpu(cuda, device, "GPU {}".format(index), address in busy))
    except (OSError, CudaError) as error:
        print("failed: {}".format(error))
        return
    if had_room and not any(had_room):
        print("unproven: no GPU had room to run a kernel; verify again when one is free")
    mig_modes = values_by_address("--query-gpu=pci.bus_id,mig.mode.current")
    for address in sorted(unseen):
        if mig_modes.get(address) == "Enabled":
            print("skipped: the GPU at {}: CUDA shows one MIG instance to a process".format(address))
        else:
            print("failed: the GPU at {} is on the PCI bus, but CUDA does not see it".format(address))


if __name__ == "__main__":
    main()
