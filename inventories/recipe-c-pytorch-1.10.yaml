# Ubuntu 20.04: Anaconda through TUNA, driver 510, CUDA 11.6 with CUPTI, cuDNN 8.3.1, PyTorch 1.10.2.
# Neither cuDNN nor PyTorch was built for 11.6; each gets its nearest lower build.
all:
  hosts:
    rtx-3090:
  vars:
    mirror: tuna
    conda: anaconda
    driver: 510
    cuda: 11.6
    cudnn: {version: 8.3.1, method: apt}
    ld_library_path: global
    envs:
      pytorch:
        torch: {version: 1.10.2, source: pytorch}
