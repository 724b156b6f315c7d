"""Stand-in PyTorch 0.1, from before torch.tensor, .to() and torch.version. Runs on Python 2.7 too."""

import sys

from . import _runtime
from ._runtime import BUILD, Namespace

__version__ = str(BUILD["version"])
_driver = _runtime.once(_runtime.Driver)


def _capability(index):
    if _driver().error == _runtime.TOO_OLD:
        raise AssertionError(
            "The NVIDIA driver on your system is too old (found version {}).".format(_driver().version)
        )
    if _driver().error:
        raise AssertionError("Found no NVIDIA driver on your system.")
    if index >= len(_driver().gpus):
        raise RuntimeError("cuda runtime error (10) : invalid device ordinal")
    return _driver().gpus[index][1]


class FloatTensor:
    is_cuda, _index = False, None

    def __init__(self, values):
        self._values = values

    def cuda(self, device=None):
        _capability(device or 0)
        return _CudaTensor(self._values, device or 0)

    def cpu(self):
        return FloatTensor(self._values)

    def tolist(self):
        return self._values

    def numpy(self):
        import numpy

        return numpy.array(self._values)


class _CudaTensor(FloatTensor):
    is_cuda = True

    def __init__(self, values, index=0):
        self._values, self._index = values, index

    def get_device(self):
        return self._index


Tensor = FloatTensor


class _Variable:
    def __init__(self, data):
        if not isinstance(data, FloatTensor):
            raise RuntimeError("Variable data has to be a tensor, but got {}".format(data.__class__.__name__))
        self.data, self.is_cuda = data, data.is_cuda

    def cuda(self, device_id=None):
        return _Variable(self.data.cuda(device_id))

    def cpu(self):
        return _Variable(self.data.cpu())


def _compute(operation, left, right):
    if left._index != right._index:
        raise RuntimeError("arguments are located on different GPUs")
    values = operation(left.tolist(), right.tolist())
    if not left.is_cuda:
        return FloatTensor(values)
    if not _runtime.has_kernels(_capability(left._index)):
        raise RuntimeError("cuda runtime error (8) : invalid device function")
    if _runtime.has_fault("launch-fails"):
        raise RuntimeError("cuda runtime error (4) : unspecified launch failure")
    return _CudaTensor(_runtime.as_the_gpu_gives(values), left._index)


def mm(left, right):
    if isinstance(left, _Variable) != isinstance(right, _Variable):
        raise TypeError("torch.mm received an invalid combination of arguments")
    if isinstance(left, _Variable):
        return _Variable(mm(left.data, right.data))
    return _compute(_runtime.matmul, left, right)


def _conv2d(images, weight):
    if not (isinstance(images, _Variable) and isinstance(weight, _Variable)):
        raise TypeError("argument 0 is not a Variable")
    return _Variable(_compute(_runtime.conv2d, images.data, weight.data))


cuda = Namespace(is_available=lambda: bool(_driver().gpus), device_count=lambda: len(_driver().gpus))
autograd = Namespace(Variable=_Variable)
nn = Namespace(functional=Namespace(conv2d=_conv2d))
sys.modules.update(
    {"torch.autograd": autograd, "torch.cuda": cuda, "torch.nn": nn, "torch.nn.functional": nn.functional}
)
