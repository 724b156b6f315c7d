# Where things are downloaded from, as of 2026-08.
format: 1

# Sources: mirrorz-org/mirrorz-json-legacy; tuna/tunasync-scripts. A preset takes what it lacks from `official`.
# TUNA has neither PyTorch's wheels nor NVIDIA's repository, and keeps only the newest Miniforge.
mirrors:
  official:
    nvidia: https://developer.download.nvidia.com
    torch: https://download.pytorch.org/whl
  tuna:
    apt: https://mirrors.tuna.tsinghua.edu.cn/ubuntu
    nvidia: https://developer.download.nvidia.cn
    conda: https://mirrors.tuna.tsinghua.edu.cn/anaconda
    pypi: https://mirrors.tuna.tsinghua.edu.cn/pypi/web/simple
    miniforge: https://mirrors.tuna.tsinghua.edu.cn/github-release/conda-forge/miniforge/LatestRelease

# The first row that the host's glibc can run is used. Sources: conda-forge/miniforge; conda/conda-docs.
# `checksums` is a page that gives the file's SHA-256; `mirror_folder` is its folder in a conda mirror.
installers:
  - distribution: miniforge
    glibc: "2.17"
    url: https://github.com/conda-forge/miniforge/releases/download/26.3.2-3/Miniforge3-26.3.2-3-Linux-{arch}.sh
    checksums: https://github.com/conda-forge/miniforge/releases/download/26.3.2-3/Miniforge3-26.3.2-3-Linux-{arch}.sh.sha256
  - distribution: miniconda
    glibc: "2.28"
    url: https://repo.anaconda.com/miniconda/Miniconda3-latest-Linux-{arch}.sh
    checksums: https://repo.anaconda.com/miniconda/
    mirror_folder: miniconda
    unverified: true
  - distribution: miniconda
    glibc: "2.17"
    url: https://repo.anaconda.com/miniconda/Miniconda3-py311_23.10.0-1-Linux-{arch}.sh
    checksums: https://repo.anaconda.com/miniconda/
    mirror_folder: miniconda
    unverified: true
  - distribution: anaconda
    glibc: "2.17"
    url: https://repo.anaconda.com/archive/Anaconda3-2024.10-1-Linux-{arch}.sh
    checksums: https://repo.anaconda.com/archive/
    mirror_folder: archive
    unverified: true
