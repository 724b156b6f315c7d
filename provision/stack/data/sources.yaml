# Where things are downloaded from, as of 2026-08.
format: 1

official:
  apt: http://archive.ubuntu.com/ubuntu
  apt_security: http://security.ubuntu.com/ubuntu
  nvidia: https://developer.download.nvidia.com
  torch: https://download.pytorch.org/whl
  pypi: https://pypi.org/simple
  pypi_files: https://files.pythonhosted.org/packages
  nvidia_wheels: https://pypi.nvidia.com

# Other addresses of the same publishers, which are trusted as the official ones are. Source: public install scripts.
aliases:
  https://download-r2.pytorch.org/whl: torch
  https://developer.download.nvidia.cn: nvidia

# What only PyTorch's index has in the right build. Its other projects are copies of PyPI's.
torch_projects: [torch, torchvision, torchaudio]

# Sources: mirrorz-org/mirrorz-json-legacy; tuna/tunasync-scripts; ustclug/mirrorhelp; sjtug/mirror-intel.
# A preset takes what it lacks from `official`. None has NVIDIA's repository or its conda channel.
# `conda` has the installers, and `channels` gives each channel's own address. `miniforge` holds only the newest release.
# `torch_is_flat`: a page of files for each build, and no index. `conda_arch`: the only architecture of its channels.
# `pypi_files`: where PyPI's files are, if not in `packages` beside the index.
mirrors:
  official: {}
  tuna:
    apt: https://mirrors.tuna.tsinghua.edu.cn/ubuntu
    nvidia: &china https://developer.download.nvidia.cn
    conda: https://mirrors.tuna.tsinghua.edu.cn/anaconda
    channels:
      defaults: &tuna_defaults https://mirrors.tuna.tsinghua.edu.cn/anaconda/pkgs/main
      conda-forge: https://mirrors.tuna.tsinghua.edu.cn/anaconda/cloud/conda-forge
      pytorch: &tuna_pytorch https://mirrors.tuna.tsinghua.edu.cn/anaconda/cloud/pytorch
    pypi: https://mirrors.tuna.tsinghua.edu.cn/pypi/web/simple
    miniforge: https://mirrors.tuna.tsinghua.edu.cn/github-release/conda-forge/miniforge/LatestRelease
  ustc: # it sends the rest of conda to TUNA itself
    apt: https://mirrors.ustc.edu.cn/ubuntu
    nvidia: *china
    conda: https://mirrors.ustc.edu.cn/anaconda
    channels:
      defaults: *tuna_defaults
      conda-forge: https://mirrors.ustc.edu.cn/anaconda/cloud/conda-forge
      bioconda: https://mirrors.ustc.edu.cn/anaconda/cloud/bioconda
      pytorch: *tuna_pytorch
    pypi: https://mirrors.ustc.edu.cn/pypi/simple
    miniforge: https://mirrors.ustc.edu.cn/github-release/conda-forge/miniforge/LatestRelease
  sjtu: # its index pages for PyTorch redirect to PyTorch's own; the wheels are its copies
    apt: https://mirror.sjtu.edu.cn/ubuntu
    nvidia: *china
    conda_arch: x86_64
    channels:
      defaults: https://mirror.sjtu.edu.cn/anaconda/pkgs/main
      conda-forge: https://mirror.sjtu.edu.cn/anaconda/cloud/conda-forge
      pytorch: https://mirror.sjtu.edu.cn/anaconda/cloud/pytorch
    pypi: https://mirror.sjtu.edu.cn/pypi/web/simple
    pypi_files: https://mirror.sjtu.edu.cn/pypi-packages
    torch: https://mirror.sjtu.edu.cn/pytorch-wheels
  nju: # which channels it has is unverified
    apt: https://mirror.nju.edu.cn/ubuntu
    nvidia: *china
    conda: https://mirror.nju.edu.cn/anaconda
    channels:
      defaults: https://mirror.nju.edu.cn/anaconda/pkgs/main
      conda-forge: https://mirror.nju.edu.cn/anaconda/cloud/conda-forge
      pytorch: https://mirror.nju.edu.cn/anaconda/cloud/pytorch
    pypi: https://mirror.nju.edu.cn/pypi/web/simple
    torch: https://mirror.nju.edu.cn/pytorch/whl
    miniforge: https://mirror.nju.edu.cn/github-release/conda-forge/miniforge/LatestRelease
  bfsu:
    apt: https://mirrors.bfsu.edu.cn/ubuntu
    nvidia: *china
    pypi: https://mirrors.bfsu.edu.cn/pypi/web/simple
    miniforge: https://mirrors.bfsu.edu.cn/github-release/conda-forge/miniforge/LatestRelease
  aliyun:
    apt: https://mirrors.aliyun.com/ubuntu
    nvidia: *china
    pypi: https://mirrors.aliyun.com/pypi/simple
    torch: https://mirrors.aliyun.com/pytorch-wheels
    torch_is_flat: true

# The first row that the host's glibc can run is used. Sources: conda-forge/miniforge; conda/conda-docs.
# `checksums` is a page that gives the file's SHA-256; `mirror_folder` is its folder in a conda mirror.
installers:
  - distribution: miniforge
    glibc: "2.17"
    version: 26.3.2-3
    url: https://github.com/conda-forge/miniforge/releases/download/{version}/Miniforge3-{version}-Linux-{arch}.sh
    checksums: https://github.com/conda-forge/miniforge/releases/download/{version}/Miniforge3-{version}-Linux-{arch}.sh.sha256
  - distribution: miniconda
    glibc: "2.28"
    version: latest
    url: https://repo.anaconda.com/miniconda/Miniconda3-{version}-Linux-{arch}.sh
    checksums: https://repo.anaconda.com/miniconda/
    mirror_folder: miniconda
    unverified: true
  - distribution: miniconda
    glibc: "2.17"
    version: py311_23.10.0-1
    url: https://repo.anaconda.com/miniconda/Miniconda3-{version}-Linux-{arch}.sh
    checksums: https://repo.anaconda.com/miniconda/
    mirror_folder: miniconda
    unverified: true
  - distribution: anaconda
    glibc: "2.17"
    version: 2024.10-1
    url: https://repo.anaconda.com/archive/Anaconda3-{version}-Linux-{arch}.sh
    checksums: https://repo.anaconda.com/archive/
    mirror_folder: archive
    unverified: true
