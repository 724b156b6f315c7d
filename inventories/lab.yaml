# The five hosts of `scripts/demo`. Their names resolve through the SSH config.
workstations:
  hosts:
    ws-[1:2]: # Ubuntu 22.04 with RTX 4090s, and 24.04 with an RTX 5090
    desktop: # 24.04 under Secure Boot, two kernel updates behind, with Ubuntu's driver 535
      driver: 580
  vars:
    cuda: 12.8
    envs:
      research: {python: 3.11, torch: 2.7, pip: [numpy]}

legacy:
  hosts:
    gtx-1080ti: # Ubuntu 16.04
  vars:
    mirror: tuna
    cuda: {version: 9.0, local_repo: true}
    cudnn: 7.0.5
    envs:
      tf: {python: 3.6, tensorflow: 1.8.0}

no_gpu:
  hosts:
    cpu-1:
  vars:
    envs:
      research:
        python: 3.12
        torch: {version: 2.13, source: conda-forge}
