# builds: the GPU architectures compiled in, and the cuDNN that the build brings. pypi: the default build.
torch:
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
  - {project: tensorflow, version: 1.8.0, python: ["3.5", "3.6"], platform: manylinux1_x86_64}
  - {project: tensorflow, version: 2.19.1, python: ["3.9", "3.10", "3.11", "3.12"], platform: manylinux2014_x86_64, cuda: "12.5", cudnn: 9.3.0.75}
