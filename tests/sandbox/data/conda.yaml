# Real records from conda-forge: these packages and all that they depend on.
# A channel's stand-ins replace the real records of their names, unless `builds` keeps some.
real:
  repo.anaconda.com/pkgs/main:
    [python, pip, numpy, six, pyyaml, tqdm, requests, ninja, cffi, pillow, tomli, filelock, typing_extensions]
  conda.anaconda.org/conda-forge:
    [python, pip, numpy, six, pyyaml, tqdm, requests, ninja, cffi, pillow, tomli, filelock, typing_extensions,
     glog, cuda-version, pytorch-cpu, torchvision]

# Of these packages, only the records whose "VERSION BUILD" starts like this.
builds:
  pytorch: 2.13.0 cpu_
  pytorch-cpu: 2.13.0 cpu_
  libtorch: 2.13.0 cpu_
  torchvision: 0.28.0 cpu_

# Stand-ins, by channel. They leave out MKL, and SymPy and NetworkX, which are slow to install.
# python: one package for each, which fills {python} (3.6) and {py} (36) in `build`.
# What a package holds:
#   torch, caffe: the framework. `needs` is what it loads from the env's lib/; other CUDA libraries are linked in.
#   companion: torchvision or torchaudio, for that CUDA.
#   toolkit: the libraries of that CUDA. cudnn: that cuDNN. libraries: by soname, the function that each exports.
channels:
  conda.anaconda.org/pytorch:
    - {name: pytorch-mutex, version: "1.0", build: cuda, build_number: 100, noarch: generic}
    - {name: pytorch-mutex, version: "1.0", build: cpu, noarch: generic, track_features: pytorch-mutex}
    - {name: cpuonly, version: "2.0", build: "0", noarch: generic, track_features: cpuonly,
       depends: [pytorch-mutex 1.0 cpu]}

    - {name: pytorch, version: 1.0.1, build: "py{python}_cuda9.0.176_cudnn7.4.2_2", build_number: 2,
       python: &old ["2.7", "3.5", "3.6", "3.7"], depends: [cffi, "cudatoolkit >=9.0,<9.1", ninja, numpy >=1.11],
       torch: {cuda: 9.0.176, cudnn: 7.4.2, sm: [35, 50, 60, 70], needs: [libcudart.so.9.0]}}
    - {name: torchvision, version: 0.2.2, build: py_3, build_number: 3, noarch: python, companion: "",
       depends: [numpy >=1.11, pillow >=4.1.1, python, pytorch >=0.4, six]}

    - {name: pytorch, version: 1.1.0, build: "py{python}_cuda9.0.176_cudnn7.5.1_0", python: *old,
       depends: [cffi, "cudatoolkit >=9.0,<9.1", ninja, numpy >=1.11],
       torch: {cuda: 9.0.176, cudnn: 7.5.1, sm: [35, 50, 60, 70], needs: [libcudart.so.9.0]}}
    - {name: pytorch, version: 1.1.0, build: "py{python}_cuda10.0.130_cudnn7.5.1_0", python: *old,
       depends: [cffi, "cudatoolkit >=10.0,<10.1", ninja, numpy >=1.11],
       torch: {cuda: 10.0.130, cudnn: 7.5.1, sm: [35, 50, 60, 61, 70, 75], needs: [libcudart.so.10.0]}}
    - {name: torchvision, version: 0.3.0, build: "py{py}_cu9.0.176_1", build_number: 1, python: *old, companion: "9.0",
       depends: ["cudatoolkit >=9.0,<9.1", numpy >=1.11, pillow >=4.1.1, pytorch >=1.1.0, six]}
    - {name: torchvision, version: 0.3.0, build: "py{py}_cu10.0.130_1", build_number: 1, python: *old, companion: "10.0",
       depends: ["cudatoolkit >=10.0,<10.1", numpy >=1.11, pillow >=4.1.1, pytorch >=1.1.0, six]}

    - {name: pytorch, version: 1.10.2, build: "py{python}_cuda11.3_cudnn8.2.0_0", python: &mid ["3.7", "3.8", "3.9"],
       depends: ["cudatoolkit >=11.3,<11.4", pytorch-mutex 1.0 cuda, typing_extensions], constrains: [cpuonly <0],
       torch: {cuda: "11.3", cudnn: 8.2.0, sm: [37, 50, 60, 61, 70, 75, 80, 86], needs: [libcudart.so.11.0]}}
    - {name: pytorch, version: 1.10.2, build: "py{python}_cpu_0", python: *mid, torch: {},
       depends: [pytorch-mutex 1.0 cpu, typing_extensions]}
    - {name: torchvision, version: 0.11.3, build: "py{py}_cu113", python: *mid, companion: "11.3",
       depends: ["cudatoolkit >=11.3,<11.4", numpy >=1.11, pillow >=5.3.0, pytorch 1.10.2, pytorch-mutex 1.0 cuda]}
    - {name: torchvision, version: 0.11.3, build: "py{py}_cpu", python: *mid, companion: "",
       depends: [numpy >=1.11, pillow >=5.3.0, pytorch 1.10.2, pytorch-mutex 1.0 cpu]}
    - {name: torchaudio, version: 0.10.2, build: "py{py}_cu113", python: *mid, companion: "11.3",
       depends: ["cudatoolkit >=11.3,<11.4", numpy >=1.11, pytorch 1.10.2, pytorch-mutex 1.0 cuda]}
    - {name: torchaudio, version: 0.10.2, build: "py{py}_cpu", python: *mid, companion: "",
       depends: [numpy >=1.11, pytorch 1.10.2, pytorch-mutex 1.0 cpu]}

    - {name: pytorch-cuda, version: "12.4", build: hc786d27_7, build_number: 7,
       depends: ["cuda-cudart >=12.4,<12.5", "cuda-libraries >=12.4,<12.5", "cuda-runtime >=12.4,<12.5"]}
    # This one alone uses MKL, whose 2024.1 lacks a symbol that it needs. The real MKL is on other channels.
    - {name: pytorch, version: 1.11.0, build: "py{python}_cuda11.3_cudnn8.2.0_0", python: ["3.9"],
       depends: ["cudatoolkit >=11.3,<11.4", pytorch-mutex 1.0 cuda, mkl >=2018],
       torch: {cuda: "11.3", cudnn: 8.2.0, sm: [50, 60, 70, 75, 80, 86], needs: [libcudart.so.11.0, libmkl.so],
               symbol: iJIT_NotifyEvent}}
    - {name: mkl, version: 2024.0.0, build: "0", libraries: {libmkl.so: iJIT_NotifyEvent}}
    - {name: mkl, version: 2024.1.0, build: "0", libraries: {libmkl.so: mkl_get_version}}

    - {name: pytorch, version: 2.5.1, build: "py{python}_cuda12.4_cudnn9.1.0_0",
       python: &last ["3.9", "3.10", "3.11", "3.12"], constrains: [cpuonly <0],
       depends: [filelock, "pytorch-cuda >=12.4,<12.5", pytorch-mutex 1.0 cuda, typing_extensions],
       torch: {cuda: "12.4", cudnn: 9.1.0, sm: [50, 60, 61, 70, 75, 80, 86, 90], needs: [libcudart.so.12]}}
    - {name: pytorch, version: 2.5.1, build: "py{python}_cpu_0", python: *last, torch: {},
       depends: [filelock, pytorch-mutex 1.0 cpu, typing_extensions]}
    - {name: torchvision, version: 0.20.1, build: "py{py}_cu124", python: *last, companion: "12.4",
       depends: [numpy >=1.11, pillow >=5.3.0, pytorch 2.5.1, pytorch-cuda 12.4.*, pytorch-mutex 1.0 cuda]}
    - {name: torchvision, version: 0.20.1, build: "py{py}_cpu", python: *last, companion: "",
       depends: [numpy >=1.11, pillow >=5.3.0, pytorch 2.5.1, pytorch-mutex 1.0 cpu]}
    - {name: torchaudio, version: 2.5.1, build: "py{py}_cu124", python: *last, companion: "12.4",
       depends: [numpy, pytorch 2.5.1, pytorch-cuda 12.4.*, pytorch-mutex 1.0 cuda]}
    - {name: torchaudio, version: 2.5.1, build: "py{py}_cpu", python: *last, companion: "",
       depends: [numpy, pytorch 2.5.1, pytorch-mutex 1.0 cpu]}

  conda.anaconda.org/nvidia:
    - {name: cuda-cudart, version: 12.4.127, build: "0", libraries: {libcudart.so.12: cudaMalloc}}
    - {name: libcublas, version: 12.4.5.8, build: "0", libraries: {libcublas.so.12: cublasCreate_v2}}
    - {name: cuda-libraries, version: 12.4.1, build: "0", depends: [cuda-cudart >=12.4.127, libcublas >=12.4.5.8]}
    - {name: cuda-runtime, version: 12.4.1, build: "0", depends: [cuda-libraries >=12.4.1]}

  conda.anaconda.org/soumith:
    - {name: cuda80, version: "1.0", build: "0"}
    - {name: pytorch, version: 0.1.12, build: "py{py}_2cu80", build_number: 2, python: &first ["2.7", "3.5", "3.6"],
       depends: [cffi, cuda80, numpy >=1.11],
       torch: {version: 0.1.12_2, source: torch_0_1, cuda: "8.0", sm: [30, 35, 50, 52, 60, 61]}}
    - {name: torchvision, version: 0.1.8, build: "py{py}_2", build_number: 2, python: *first, companion: "",
       depends: [numpy >=1.11, pillow, pytorch >=0.1.10, six]}

  repo.anaconda.com/pkgs/main:
    - {name: cudatoolkit, version: "9.0", build: h13b8566_0, toolkit: "9.0"}
    - {name: cudatoolkit, version: 10.0.130, build: "0", toolkit: "10.0"}
    - {name: cudatoolkit, version: 11.3.1, build: h2bc3f7f_2, build_number: 2, toolkit: "11.3"}
    - {name: cudnn, version: 7.6.5, build: cuda9.0_0, cudnn: 7.6.5, depends: ["cudatoolkit >=9.0,<9.1"]}
    - {name: cudnn, version: 7.6.5, build: cuda10.0_0, cudnn: 7.6.5, depends: ["cudatoolkit >=10.0,<10.1"]}
    # conda-forge's glog of this version has another C++ ABI, so it lacks this symbol.
    - {name: glog, version: 0.3.5, build: hf484d3e_1, build_number: 1,
       libraries: {libglog.so.0: &symbol _ZN6google4base21CheckOpMessageBuilder9NewStringEv}}
    - {name: caffe, version: "1.0", build: "py{py}hbab4207_3", build_number: 3, python: ["2.7"],
       depends: ["glog >=0.3.5,<0.3.6.0a0", numpy >=1.11], caffe: {needs: [libglog.so.0], symbol: *symbol}}
    - {name: caffe-gpu, version: "1.0", build: "py{py}heda4471_3", build_number: 3, python: ["2.7"],
       depends: [cudatoolkit 9.0.*, "cudnn >=7.1.2,<8.0a0", "glog >=0.3.5,<0.3.6.0a0", numpy >=1.11],
       caffe: {cuda: "9.0", sm: [30, 35, 50, 60, 61, 70], symbol: *symbol,
               needs: [libglog.so.0, libcudart.so.9.0, libcudnn.so.7]}}

  repo.anaconda.com/pkgs/r: []

  conda.anaconda.org/conda-forge:
    - {name: cudatoolkit, version: 10.0.130, build: h8c5a6a4_13, build_number: 13, toolkit: "10.0",
       constrains: [__cuda >=10.0]}
    - {name: cudatoolkit, version: 10.2.89, build: hdec6ad0_13, build_number: 13, toolkit: "10.2",
       constrains: [__cuda >=10.2]}
    - {name: cudatoolkit, version: 11.3.1, build: hb98b00a_13, build_number: 13, toolkit: "11.3",
       constrains: [__cuda >=11]}
    - {name: cudatoolkit, version: 11.6.2, build: hfc3e2af_13, build_number: 13, toolkit: "11.6",
       constrains: [__cuda >=11]}
    - {name: cudnn, version: 7.6.5.32, build: ha8d7eb6_1, build_number: 1, cudnn: 7.6.5, depends: [cudatoolkit 10.0.*]}
    - {name: cudnn, version: 7.6.5.32, build: h01f27c4_1, build_number: 1, cudnn: 7.6.5, depends: [cudatoolkit 10.2.*]}

    - {name: cuda-cudart, version: 12.9.79, build: h5888daf_0, libraries: {libcudart.so.12: cudaMalloc},
       depends: ["cuda-version >=12.9,<12.10.0a0"]}
    - {name: libcudnn, version: 9.10.2.21, build: hf7e9902_0, cudnn: 9.10.2, depends: ["cuda-version >=12,<13.0a0"]}
    - {name: pytorch, version: 2.13.0, build: "cuda129_mkl_py{py}_h5e6f1a2_302", build_number: 302, python: ["3.12"],
       depends: [__cuda, __glibc >=2.17, "cuda-cudart >=12.9.79,<13.0a0", "cuda-version >=12.9,<13",
                 "libcudnn >=9.10.2.21,<10.0a0", filelock, typing_extensions],
       constrains: &gpu_only [pytorch-gpu 2.13.0, pytorch-cpu <0.0a0],
       torch: {cuda: "12.9", cudnn: 9.10.2, sm: [50, 60, 70, 75, 80, 86, 90, 100, 120],
               needs: [libcudart.so.12, libcudnn.so.9]}}
    - {name: pytorch-gpu, version: 2.13.0, build: cuda129_mkl_h0d04637_302, build_number: 302,
       depends: [pytorch 2.13.0 cuda129_mkl*302]}
    - {name: torchvision, version: 0.28.0, build: "cuda129_py{py}_h7b3c9d4_1", build_number: 1, python: ["3.12"],
       companion: "12.9", depends: ["cuda-version >=12.9,<13", numpy, pillow >=5.3.0, pytorch 2.13.* cuda*]}

    - {name: cuda-cudart, version: 13.0.96, build: hecca717_0, libraries: {libcudart.so.13: cudaMalloc},
       depends: ["cuda-version >=13.0,<13.1.0a0"]}
    - {name: libcudnn, version: 9.20.0.48, build: ha4b6413_0, cudnn: 9.20.0, depends: ["cuda-version >=13,<14.0a0"]}
    - {name: pytorch, version: 2.13.0, build: "cuda130_mkl_py{py}_h8a41c07_302", build_number: 302, python: ["3.12"],
       depends: [__cuda, __glibc >=2.28, "cuda-cudart >=13.0.96,<14.0a0", "cuda-version >=13.0,<14",
                 "libcudnn >=9.20.0.48,<10.0a0", filelock, typing_extensions],
       constrains: *gpu_only,
       torch: {cuda: "13.0", cudnn: 9.20.0, sm: [75, 80, 86, 90, 100, 120], needs: [libcudart.so.13, libcudnn.so.9]}}
    - {name: pytorch-gpu, version: 2.13.0, build: cuda130_mkl_h2c91e5b_302, build_number: 302,
       depends: [pytorch 2.13.0 cuda130_mkl*302]}
    - {name: torchvision, version: 0.28.0, build: "cuda130_py{py}_h3f08e61_1", build_number: 1, python: ["3.12"],
       companion: "13.0", depends: ["cuda-version >=13.0,<14", numpy, pillow >=5.3.0, pytorch 2.13.* cuda*]}
