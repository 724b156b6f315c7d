"""Stand-in TensorFlow 1: graphs and sessions, on the system's CUDA and cuDNN."""

import contextlib
import ctypes
import sys
from types import SimpleNamespace

from . import _runtime
from ._runtime import BUILD

__version__ = VERSION = BUILD["version"]
float32 = "float32"
_WITH_CUDA = "cuda" in BUILD
_placement = [""]


def _load_cuda():
    try:
        ctypes.CDLL("libcublas.so." + BUILD["cuda"])
        ctypes.CDLL("libcuda.so.1")
        cudnn = ctypes.CDLL("libcudnn.so.7")
        for name in ("cusolver", "cufft", "curand", "cudart"):
            ctypes.CDLL("lib{}.so.{}".format(name, BUILD["cuda"]))
    except OSError as error:
        text = "Traceback (most recent call last):\nImportError: {}\n\n\n".format(error)
        raise ImportError(text + "Failed to load the native TensorFlow runtime.") from None
    return cudnn


_cudnn = _load_cuda() if _WITH_CUDA else None


class OpError(Exception):
    pass


def _device_names():
    driver = _runtime.Driver() if _WITH_CUDA else SimpleNamespace(error=0, gpus=[])
    if driver.error == _runtime.TOO_OLD:
        raise OpError("cudaGetDevice() failed. Status: CUDA driver version is insufficient for CUDA runtime version")
    if driver.error:
        print("E cuda_driver.cc:406] failed call to cuInit: CUDA_ERROR_NO_DEVICE", file=sys.stderr)
    return ["CPU:0"] + ["GPU:{}".format(index) for index in range(len(driver.gpus))]


def _list_devices():
    return [SimpleNamespace(name="/device:" + name, device_type=name[:3]) for name in _device_names()]


@contextlib.contextmanager
def device(name):
    _placement.append(":".join(name.upper().strip("/").split(":")[-2:]))
    try:
        yield
    finally:
        _placement.pop()


class Tensor:
    def __init__(self, operation=None, inputs=(), value=None, needs_cudnn=False):
        self.operation, self.inputs, self.value, self.needs_cudnn = operation, inputs, value, needs_cudnn
        self.placement = _placement[-1]


def placeholder(dtype, shape=None):
    return Tensor()


def constant(value, dtype=None):
    return Tensor(value=value)


def matmul(a, b):
    return Tensor(_runtime.matmul, (a, b))


def _conv2d(input, filter, strides, padding):
    def convolve(images, filters):
        return _runtime.conv2d_channels_last(images, filters, strides, padding)

    return Tensor(convolve, (input, filter), needs_cudnn=True)


def ConfigProto(allow_soft_placement=False, log_device_placement=False):
    return SimpleNamespace(allow_soft_placement=allow_soft_placement, gpu_options=SimpleNamespace())


class Session:
    def __init__(self, config=None):
        self._soft = bool(config and config.allow_soft_placement)
        self._devices = _device_names()

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self.close()

    def close(self):
        pass

    def list_devices(self):
        return _list_devices()

    def run(self, fetches, feed_dict=None):
        if isinstance(fetches, (list, tuple)):
            return [self.run(tensor, feed_dict) for tensor in fetches]
        return _runtime.Array(self._evaluate(fetches, feed_dict or {}))

    def _evaluate(self, tensor, fed):
        if not tensor.operation:
            if fed.get(tensor, tensor.value) is None:
                raise OpError("You must feed a value for placeholder tensor")
            return fed.get(tensor, tensor.value)
        if tensor.placement and tensor.placement not in self._devices and not self._soft:
            text = "Cannot assign a device for operation: Operation was explicitly assigned to /device:{}"
            raise OpError(text.format(tensor.placement))
        values = tensor.operation(*[self._evaluate(part, fed) for part in tensor.inputs])
        if tensor.placement.startswith("CPU") or len(self._devices) == 1:
            return values
        if _runtime.has_fault("launch-fails"):
            raise OpError("Blas GEMM launch failed")
        if tensor.needs_cudnn and not _runtime.cudnn_fits(_cudnn):
            text = "Loaded runtime CuDNN library: {} but source was compiled with 7005"
            raise OpError(text.format(_cudnn.cudnnGetVersion()))
        return _runtime.as_the_gpu_gives(values)


nn = SimpleNamespace(conv2d=_conv2d)
errors = SimpleNamespace(OpError=OpError)
test = SimpleNamespace(is_built_with_cuda=lambda: _WITH_CUDA, is_gpu_available=lambda: len(_device_names()) > 1)
