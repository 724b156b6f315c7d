"""Stand-in torchvision and torchaudio. Like the real ones, they refuse a torch built for another CUDA."""

import torch

__version__ = "@VERSION@"
_CUDA = "@CUDA@"

if _CUDA and not torch.version.cuda:
    raise RuntimeError("operator {}::nms does not exist".format(__name__))
if _CUDA and _CUDA.split(".")[0] != torch.version.cuda.split(".")[0]:
    raise RuntimeError(
        "Detected that PyTorch and {0} were compiled with different CUDA major versions. PyTorch has CUDA "
        "Version={1} and {0} has CUDA Version={2}.".format(__name__, torch.version.cuda, _CUDA)
    )
