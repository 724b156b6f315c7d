# PyTorch 0.4.0 from one wheel, on a machine with no usable GPU. The wheel's tag decides the Python.
all:
  hosts:
    cpu-1:
  vars:
    gpu: none
    envs:
      old:
        torch: https://download.pytorch.org/whl/cpu/torch-0.4.0-cp36-cp36m-linux_x86_64.whl
