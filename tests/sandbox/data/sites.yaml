# Names that lead to the stand-in server inside the hosts.
names:
  - archive.ubuntu.com
  - security.ubuntu.com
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
  # These hold only what a test publishes. They are listed so that no probe leaves this machine.
  - files.test
  - mirrors.ustc.edu.cn
  - mirrors.bfsu.edu.cn
  - mirror.sjtu.edu.cn
  - mirror.nju.edu.cn
  - mirrors.aliyun.com
  - mirrors.sustech.edu.cn
  - nvidia.github.io
  - pypi.nvidia.com
  - storage.googleapis.com

# A pattern for the start of a location, and what it is a copy of.
mirrors:
  security.ubuntu.com/: archive.ubuntu.com/
  developer.download.nvidia.cn/: developer.download.nvidia.com/
  developer.nvidia.com/: developer.download.nvidia.com/
  mirrors.tuna.tsinghua.edu.cn/ubuntu/: archive.ubuntu.com/ubuntu/
  mirrors.tuna.tsinghua.edu.cn/anaconda/cloud/: conda.anaconda.org/
  mirrors.tuna.tsinghua.edu.cn/anaconda/(pkgs/main|miniconda|archive)/: repo.anaconda.com/\1/
  (?:mirrors.tuna.tsinghua.edu.cn/pypi/web|pypi.tuna.tsinghua.edu.cn)/simple/: pypi.org/simple/
  (?:mirrors.tuna.tsinghua.edu.cn/pypi/web|pypi.tuna.tsinghua.edu.cn)/packages/: files.pythonhosted.org/packages/
  # PyTorch's index carries a few of PyPI's projects, and no others.
  download.pytorch.org/whl/\w+/(numpy|pillow|filelock|fsspec|jinja2|markupsafe|sympy|typing-extensions)/: pypi.org/simple/\1/

# Where index pages say that the files are, and where a mirror's copies of them do.
files: {pypi: "https://files.pythonhosted.org/packages/", pytorch: /whl/}
links:
  mirrors.tuna.tsinghua.edu.cn/pypi/: {pypi: ../../packages/}
  pypi.tuna.tsinghua.edu.cn/: {pypi: ../../packages/}

# The only locations that are fetched from outside, and only where there is no stand-in.
relayed:
  - conda.anaconda.org/conda-forge/
  - pypi.org/simple/
  - files.pythonhosted.org/packages/
