"""Stand-in Caffe for Python 2.7, with three kinds of layer. Like the real one, it aborts where others raise."""

import collections
import os
import re
import sys
import time

import numpy

from . import _runtime
from ._runtime import BUILD

__version__ = "1.0.0"
TRAIN, TEST = 0, 1

_runtime.import_kernels()
_driver = _runtime.once(_runtime.Driver)
_state = _runtime.Namespace(on_gpu=False, device=0)


def _fatal(source, text):
    stamp = time.strftime("F%m%d %H:%M:%S.000000")
    sys.stderr.write("{} {} {}] {}\n*** Check failure stack trace: ***\n".format(stamp, os.getpid(), source, text))
    sys.stderr.flush()
    os.abort()


def _cuda_failed(number, text):
    _fatal("common.cpp:152", "Check failed: error == cudaSuccess ({} vs. 0)  {}".format(number, text))


def _capability():
    if "cuda" not in BUILD:
        _fatal("common.cpp:66", "Cannot use GPU in CPU-only Caffe: check mode.")
    if _driver().error in (_runtime.NO_LIBRARY, _runtime.TOO_OLD):
        _cuda_failed(35, "CUDA driver version is insufficient for CUDA runtime version")
    if _driver().error:
        _cuda_failed(38, "no CUDA-capable device is detected")
    if _state.device >= len(_driver().gpus):
        _cuda_failed(10, "invalid device ordinal")
    return _driver().gpus[_state.device][1]


def set_mode_cpu():
    _state.on_gpu = False


def set_mode_gpu():
    _state.on_gpu = True


def set_device(index):
    _state.device = index
    _capability()


def _parse(tokens):
    """Protobuf's text format, as a list of values for each field."""
    message = collections.defaultdict(list)
    for name in tokens:
        if name == "}":
            break
        value = next(tokens)
        message[name].append(_parse(tokens) if value == "{" else value.strip("\"'"))
    return message


class _Blob:
    def __init__(self, *shape):
        self._data = numpy.zeros(shape, numpy.float32)

    @property
    def data(self):
        return self._data


class Net:
    def __init__(self, path, phase):
        if not os.path.isfile(path):
            raise RuntimeError("Could not open file " + path)
        with open(path) as file:
            tokens = re.findall(r"\"[^\"]*\"|'[^']*'|[{}]|[\w.-]+", re.sub("#.*", "", file.read()))
        sys.stderr.write("WARNING: Logging before InitGoogleLogging() is written to STDERR\n")
        self.blobs, self.params, self._layers = collections.OrderedDict(), collections.OrderedDict(), []
        for layer in _parse(iter(tokens))["layer"]:
            self._add(layer["type"][0], layer)

    def _add(self, kind, layer):
        if kind == "Input":
            shapes = layer["input_param"][0]["shape"]
            for index, top in enumerate(layer["top"]):
                self.blobs[top] = _Blob(*map(int, shapes[index % len(shapes)]["dim"]))
            return
        name, bottom, top = (layer[field][0] for field in ("name", "bottom", "top"))
        if bottom not in self.blobs:
            _fatal("insert_splits.cpp:29", "Unknown bottom blob '{}' (layer '{}')".format(bottom, name))
        if kind not in ("InnerProduct", "Convolution"):
            _fatal("layer_factory.hpp:81", "Unknown layer type: " + kind)
        settings = layer["convolution_param" if kind == "Convolution" else "inner_product_param"][0]
        if settings["bias_term"] != ["false"]:
            raise NotImplementedError("the stand-in has no biases")
        outputs, shape = int(settings["num_output"][0]), self.blobs[bottom].data.shape
        if kind == "Convolution":
            size = int(settings["kernel_size"][0])
            self.params[name] = [_Blob(outputs, shape[1], size, size)]
            self.blobs[top] = _Blob(shape[0], outputs, shape[2] - size + 1, shape[3] - size + 1)
        else:
            self.params[name] = [_Blob(outputs, int(numpy.prod(shape[1:])))]
            self.blobs[top] = _Blob(shape[0], outputs)
        self._layers.append((kind, name, bottom, top))

    def forward(self):
        if _state.on_gpu and not _runtime.has_kernels(_capability()):
            _cuda_failed(48, "no kernel image is available for execution on the device")
        if _state.on_gpu and _runtime.has_fault("launch-fails"):
            _cuda_failed(4, "unspecified launch failure")
        for kind, name, bottom, top in self._layers:
            inputs, weights = self.blobs[bottom].data, self.params[name][0].data
            if kind == "Convolution":
                values = _runtime.conv2d(inputs.tolist(), weights.tolist())
            else:
                values = _runtime.matmul(inputs.reshape(len(inputs), -1).tolist(), weights.T.tolist())
            self.blobs[top].data[...] = _runtime.as_the_gpu_gives(values) if _state.on_gpu else values
        used = {layer[2] for layer in self._layers}
        return {name: blob.data for name, blob in self.blobs.items() if name not in used}
