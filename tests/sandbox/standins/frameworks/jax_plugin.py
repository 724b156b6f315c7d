"""Stand-in CUDA plugin for JAX."""

from . import _runtime
from ._runtime import BUILD

__version__ = BUILD["version"]
# From this version cuDNN has no code for cards below 7.5.
TURING_ONLY = (9, 11)


class Backend:
    """Raises RuntimeError if the driver or cuDNN will not do."""

    def __init__(self):
        driver = _runtime.Driver()
        if driver.error == _runtime.TOO_OLD:
            raise RuntimeError("CUDA driver version is insufficient for CUDA runtime version")
        if driver.error:
            raise RuntimeError("operation cuInit(0) failed: CUDA error {}".format(driver.error))
        try:
            kernels = _runtime.load_kernels()
        except OSError:
            raise RuntimeError("Unable to load cuDNN. Is it installed?") from None
        self.cudnn = _runtime.cudnn_version(kernels)
        if not _runtime.cudnn_fits(kernels):
            raise RuntimeError("Outdated cuDNN installation found. Installed version: {}".format(self.cudnn))
        self.gpus = driver.gpus

    def run(self, index, values, uses_cudnn):
        capability = self.gpus[index][1]
        if capability < _runtime.numbers(BUILD["capability"]):
            text = "UNIMPLEMENTED: ptxas too old or too new: Value 'sm_{}{}' is not defined for option 'gpu-name'"
            raise RuntimeError(text.format(*capability))
        if uses_cudnn and self.cudnn >= TURING_ONLY and capability < (7, 5):
            raise RuntimeError(
                "INTERNAL: All algorithms tried for cudnn-conv failed: UNKNOWN: CUDNN_STATUS_EXECUTION_FAILED"
            )
        if _runtime.has_fault("launch-fails"):
            raise RuntimeError("INTERNAL: CUDA_ERROR_LAUNCH_FAILED: unspecified launch failure")
        return _runtime.as_the_gpu_gives(values)
