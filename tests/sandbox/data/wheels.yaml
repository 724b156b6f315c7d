# builds: the GPU architectures compiled in, and the cuDNN that the build brings. pypi: the default build.
# torch_stable: also on the flat pages. torch_only: a Python without torchvision and torchaudio.
# padding: incompressible bytes, by Python. pure_torchvision: one wheel for every build, on PyPI only.
torch:
  0.4.0:
    python: ["2.7", "3.5", "3.6"]
    pure_torchvision: 0.2.1
    local_version: false
    torch_stable: true
    platform: linux_x86_64
    builds:
      cpu: {padding: {"3.6": 3000000}}
      cu90: {cuda: "9.0", cudnn: 7.1.2, sm: [35, 50, 60, 61, 70]}
  1.10.2:
    python: ["3.6", "3.7", "3.8", "3.9"]
    torchvision: 0.11.3
    torchaudio: 0.10.2
    torch_only: "3.6"
    torch_stable: true
    executable_stack: true
    platform: linux_x86_64
    pypi: cu102
    pypi_platform: manylinux1_x86_64
    builds:
      cpu: {}
      cu102: {cuda: "10.2", cudnn: 7.6.5, sm: [37, 50, 60, 70]}
      cu111: {cuda: "11.1", cudnn: 8.0.5, sm: [37, 50, 60, 70, 75, 80, 86]}
      cu113: {cuda: "11.3", cudnn: 8.2.0, sm: [37, 50, 60, 70, 75, 80, 86]}
  1.11.0:
    python: ["3.7", "3.8", "3.9", "3.10"]
    torchvision: 0.12.0
    torchaudio: 0.11.0
    torch_stable: true
    executable_stack: true
    platform: linux_x86_64
    pypi: cu102
    pypi_platform: manylinux1_x86_64
    builds:
      cpu: {}
      cu102: {cuda: "10.2", cudnn: 7.6.5, sm: [37, 50, 60, 70]}
      cu113: {cuda: "11.3", cudnn: 8.2.0, sm: [37, 50, 60, 70, 75, 80, 86]}
  2.3.1:
    python: ["3.8", "3.9", "3.10", "3.11", "3.12"]
    torchvision: 0.18.1
    torchaudio: 2.3.1
    platform: linux_x86_64
    builds:
      cu118: {cuda: "11.8", cudnn: 8.7.0, sm: [37, 50, 60, 70, 75, 80, 86, 90]}
  2.5.1:
    python: ["3.9", "3.10", "3.11", "3.12", "3.13"]
    torchvision: 0.20.1
    torchaudio: 2.5.1
    torch_only: "3.13"
    platform: linux_x86_64
    pypi: cu124
    pypi_platform: manylinux1_x86_64
    builds:
      cpu: {}
      cu118: {cuda: "11.8", cudnn: 9.1.0.70, sm: [37, 50, 60, 70, 75, 80, 86, 90]}
      cu121: {cuda: "12.1", cudnn: 9.1.0.70, sm: [50, 60, 70, 75, 80, 86, 90]}
      cu124: {cuda: "12.4", cudnn: 9.1.0.70, sm: [50, 60, 70, 75, 80, 86, 90]}
  2.7.1:
    python: ["3.9", "3.10", "3.11", "3.12", "3.13"]
    torchvision: 0.22.1
    torchaudio: 2.7.1
    pypi: cu126
    builds:
      cpu: {}
      cu118: {cuda: "11.8", cudnn: 9.1.0.70, sm: [37, 50, 60, 70, 75, 80, 86, 90]}
      cu126: {cuda: "12.6", cudnn: 9.5.1.17, sm: [50, 60, 70, 75, 80, 86, 90]}
      cu128: {cuda: "12.8", cudnn: 9.7.1.26, sm: [75, 80, 86, 90, 100, 120]}
  2.14.1:
    python: ["3.10", "3.11", "3.12", "3.13", "3.14"]
    torchvision: 0.29.1
    torchaudio: 2.11.0
    pypi: cu130
    builds:
      cpu: {}
      cu126: {cuda: "12.6", cudnn: 9.10.2.21, sm: [50, 60, 70, 75, 80, 86, 90]}
      cu130: {cuda: "13.0", cudnn: 9.24.0.43, sm: [75, 80, 86, 90, 100, 120]}
      cu132: {cuda: "13.2", cudnn: 9.24.0.43, sm: [75, 80, 86, 90, 100, 120], lacks: [torchaudio]}
  2.16.0:
    python: ["3.11", "3.12", "3.13", "3.14", "3.15"]
    torchvision: 0.29.2
    torchaudio: 2.11.1
    pypi: cu132
    builds:
      cpu: {}
      cu132: {cuda: "13.2", cudnn: 9.28.1.4, sm: [75, 80, 86, 90, 100, 120]}

tensorflow:
  - {project: tensorflow-gpu, version: 1.8.0, python: ["3.5", "3.6"], platform: manylinux1_x86_64, cuda: "9.0", cudnn: 7.0.5}
  - {project: tensorflow-gpu, version: 1.15.0, python: ["3.6", "3.7"], platform: manylinux2010_x86_64, cuda: "10.0", cudnn: 7.4.2}
  - {project: tensorflow, version: 1.8.0, python: ["3.5", "3.6"], platform: manylinux1_x86_64}
  # blind: it does not look for the cuDNN that pip puts beside it.
  - {project: tensorflow, version: 2.16.1, python: ["3.11"], platform: manylinux2014_x86_64, cuda: "12.3", cudnn: 8.9.7.29, blind: true}
  - {project: tensorflow, version: 2.19.1, python: ["3.9", "3.10", "3.11", "3.12"], platform: manylinux2014_x86_64, cuda: "12.5", cudnn: 9.3.0.75}

# For each plugin, the oldest cuDNN and card that it takes.
jax:
  0.6.2:
    python: ["3.10", "3.11", "3.12", "3.13"]
    platform: manylinux2014_x86_64
    plugins:
      cuda12: {cuda: "12.8", cudnn: "9.8", capability: "5.2", aliases: [cuda]}
  0.12.1:
    python: ["3.12", "3.13", "3.14", "3.15"]
    platform: manylinux_2_27_x86_64
    plugins:
      cuda12: {cuda: "12.9", cudnn: 9.10.2.21, capability: "5.2", aliases: [cuda]}
      cuda13: {cuda: "13.0", cudnn: 9.12.0.46, capability: "7.5"}

# On PyPI by CUDA major, besides those that the builds above pin.
cudnn:
  "12": [9.10.2.21, 9.11.0.98, 9.24.0.43]
  "13": [9.12.0.46]
