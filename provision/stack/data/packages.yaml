# What some packages need and their metadata does not say.
format: 1

# Packages that are built against torch. Sources: each one's setup.py and README.
# `needs`: what the build imports without declaring it. `gigabytes`: the memory to allow for each compiler job.
# `min_cc`: the oldest card that it runs on, from the release `first` on. In `environment`, {families} stands for the
# host's architectures as in 80;90, and {numbers} for them as in 86;90.
# The FORCE_BUILD variables keep a build from fetching a wheel that was built for some other torch in its place.
builds:
  - {package: flash-attn, first: "0", min_cc: "7.5", gigabytes: 4, needs: [psutil]}
  - {package: flash-attn, first: "2", min_cc: "8.0", gigabytes: 6, needs: [psutil], environment: {FLASH_ATTENTION_FORCE_BUILD: "TRUE", FLASH_ATTN_CUDA_ARCHS: "{families}", NVCC_THREADS: "1"}}
  - {package: mamba-ssm, first: "0", gigabytes: 4, environment: {MAMBA_FORCE_BUILD: "TRUE"}}
  - {package: causal-conv1d, first: "0", gigabytes: 4, environment: {CAUSAL_CONV1D_FORCE_BUILD: "TRUE"}}
  - {package: xformers, first: "0", gigabytes: 6}
  - {package: tinycudann, first: "0", gigabytes: 4, environment: {TCNN_CUDA_ARCHITECTURES: "{numbers}"}}
  - {package: detectron2, first: "0"}
  - {package: pytorch3d, first: "0"}
  - {package: torch-scatter, first: "0"}
  - {package: torch-sparse, first: "0"}
  - {package: torch-cluster, first: "0"}
  - {package: torch-spline-conv, first: "0"}

# Their source packages take hours, or tools that a host does not have. A release with no wheel that fits is passed over.
wheels_only: [numpy, scipy, pandas, matplotlib, scikit-learn, scikit-image, h5py, pyarrow, grpcio, llvmlite, numba, tokenizers, safetensors, opencv-python, opencv-python-headless, opencv-contrib-python, opencv-contrib-python-headless, onnx, sentencepiece, av, vllm, triton, jaxlib, tensorflow, tensorflow-gpu, torch, torchvision, torchaudio]

# conda-forge has these under the same name and with the same releases as PyPI. So PyPI's dates serve for `as_of`, and a
# limit that conda's framework puts on one holds for pip too. Others, such as mkl, are numbered differently.
same_on_conda: [numpy, scipy, pandas, matplotlib, scikit-learn, scikit-image, h5py, pyarrow, grpcio, llvmlite, numba, tokenizers, safetensors, onnx, sentencepiece, av, vllm, triton, jaxlib, tensorflow, tensorflow-gpu, torchvision, torchaudio]

# Wheels that load a library which Ubuntu's servers lack. Where the host does not have the `apt` package, the env gets the
# `conda` one. Source: the wheels' ELF headers.
libraries:
  - {apt: [libgl1, libgl1-mesa-glx], conda: libgl, packages: [opencv-python, opencv-contrib-python, open3d, pymeshlab, dearpygui]}
  - {apt: [libglib2.0-0, libglib2.0-0t64], conda: libglib, packages: [opencv-python, opencv-contrib-python]}
  - {apt: [libsm6], conda: xorg-libsm, packages: [opencv-python, opencv-contrib-python]}
  - {apt: [libxext6], conda: xorg-libxext, packages: [opencv-python, opencv-contrib-python]}
  - {apt: [libxrender1], conda: xorg-libxrender, packages: [opencv-python, opencv-contrib-python]}
  - {apt: [libegl1], conda: libegl, packages: [open3d]}
