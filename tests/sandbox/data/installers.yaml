# The conda installers, by location. glibc: the oldest that each accepts.
github.com/conda-forge/miniforge/releases/download/26.3.2-3/Miniforge3-26.3.2-3-Linux-x86_64.sh: {glibc: "2.17"}
github.com/conda-forge/miniforge/releases/download/26.7.2-0/Miniforge3-26.7.2-0-Linux-x86_64.sh: {glibc: "2.17"}
mirrors.tuna.tsinghua.edu.cn/github-release/conda-forge/miniforge/LatestRelease/Miniforge3-26.7.2-0-Linux-x86_64.sh: {glibc: "2.17"}
repo.anaconda.com/miniconda/Miniconda3-latest-Linux-x86_64.sh: {glibc: "2.28", version: py311_23.10.0-1}
repo.anaconda.com/miniconda/Miniconda3-py311_23.10.0-1-Linux-x86_64.sh: {glibc: "2.17"}
repo.anaconda.com/archive/Anaconda3-2024.10-1-Linux-x86_64.sh: {glibc: "2.17"}
repo.anaconda.com/archive/Anaconda3-2021.05-Linux-x86_64.sh: {glibc: "2.17"}
