# Names that lead to the stand-in server inside the hosts.
names:
  - archive.ubuntu.com
  - security.ubuntu.com
  - esm.ubuntu.com
  - developer.download.nvidia.com
  - developer.download.nvidia.cn
  - developer.nvidia.com
  - github.com
  - repo.anaconda.com
  - conda.anaconda.org
  - pypi.org
  - files.pythonhosted.org
  - download.pytorch.org
  - mirrors.tuna.tsinghua.edu.cn
  - pypi.tuna.tsinghua.edu.cn
  - mirrors.ustc.edu.cn
  - mirrors.bfsu.edu.cn
  - mirror.sjtu.edu.cn
  - mirror.nju.edu.cn
  - mirrors.aliyun.com
  - mirrors.sustech.edu.cn
  - nvidia.github.io
  # These hold only what a test publishes. They are listed so that no probe leaves this machine.
  - files.test
  - pypi.nvidia.com
  - storage.googleapis.com

# A pattern for the start of a location, and what it is a copy of. Each applies to the result of those above it.
# What a mirror lacks is left out: BFSU and Aliyun have no conda, and only SUSTech has the nvidia channel.
mirrors:
  security.ubuntu.com/: archive.ubuntu.com/
  developer.download.nvidia.cn/: developer.download.nvidia.com/
  developer.nvidia.com/: developer.download.nvidia.com/
  mirrors?.(?:(?:tuna.tsinghua|ustc|bfsu|sjtu|nju).edu.cn|aliyun.com)/ubuntu/: archive.ubuntu.com/ubuntu/

  mirrors?.(?:tuna.tsinghua|sjtu|nju).edu.cn/anaconda/cloud/(conda-forge|pytorch)/: conda.anaconda.org/\1/
  mirrors?.(?:tuna.tsinghua|nju).edu.cn/anaconda/(pkgs/main|miniconda|archive)/: repo.anaconda.com/\1/
  mirror.sjtu.edu.cn/anaconda/pkgs/main/: repo.anaconda.com/pkgs/main/
  mirrors.ustc.edu.cn/anaconda/cloud/conda-forge/: conda.anaconda.org/conda-forge/
  mirrors.ustc.edu.cn/anaconda/miniconda/: repo.anaconda.com/miniconda/
  mirrors.sustech.edu.cn/anaconda-extra/cloud/nvidia/: conda.anaconda.org/nvidia/
  mirrors?.(?:ustc|bfsu|nju).edu.cn/github-release/: mirrors.tuna.tsinghua.edu.cn/github-release/

  mirrors?.(?:tuna.tsinghua|bfsu|nju).edu.cn/pypi/web/: pypi.tuna.tsinghua.edu.cn/
  mirror.sjtu.edu.cn/pypi/web/simple/: pypi.org/simple/
  mirror.sjtu.edu.cn/pypi-packages/: files.pythonhosted.org/packages/
  mirrors.(?:ustc.edu.cn|aliyun.com)/pypi/: pypi.tuna.tsinghua.edu.cn/
  pypi.tuna.tsinghua.edu.cn/simple/: pypi.org/simple/
  pypi.tuna.tsinghua.edu.cn/packages/: files.pythonhosted.org/packages/

  mirror.sjtu.edu.cn/pytorch-wheels/(.+\.(?:whl|html))$: download.pytorch.org/whl/\1
  mirror.nju.edu.cn/pytorch/whl/: download.pytorch.org/whl/
  mirrors.aliyun.com/pytorch-wheels/(\w+/[^/]+\.whl)$: download.pytorch.org/whl/\1
  # PyTorch's index carries a few of PyPI's projects, and no others.
  download.pytorch.org/whl/\w+/(numpy|pillow|filelock|fsspec|jinja2|markupsafe|sympy|typing-extensions)/: pypi.org/simple/\1/

# Where index pages say that the files are, and where a mirror's copies of them do.
files: {pypi: "https://files.pythonhosted.org/packages/", pytorch: /whl/}
links:
  mirrors.tuna.tsinghua.edu.cn/pypi/: &beside {pypi: ../../packages/}
  pypi.tuna.tsinghua.edu.cn/: *beside
  mirrors.ustc.edu.cn/pypi/: *beside
  mirrors.bfsu.edu.cn/pypi/: *beside
  mirror.sjtu.edu.cn/pypi/: {pypi: /pypi-packages/}
  mirror.nju.edu.cn/pypi/: *beside
  mirrors.aliyun.com/pypi/: *beside
  mirror.nju.edu.cn/pytorch/whl/: {pytorch: /pytorch/whl/, pypi: /pypi/web/packages/}

# For what is not a copy of anything above.
redirects:
  mirrors.ustc.edu.cn/anaconda/: mirrors.tuna.tsinghua.edu.cn/anaconda/
  mirror.sjtu.edu.cn/pytorch-wheels/: download.pytorch.org/whl/

# Channels whose index is built from conda.yaml, and where the files of their real packages come from.
own_index:
  conda.anaconda.org/conda-forge/: conda.anaconda.org/conda-forge/
  repo.anaconda.com/pkgs/main/: conda.anaconda.org/conda-forge/

# The only locations that are fetched from outside, and only where there is no stand-in.
relayed:
  - conda.anaconda.org/conda-forge/
  - pypi.org/simple/
  - files.pythonhosted.org/packages/
