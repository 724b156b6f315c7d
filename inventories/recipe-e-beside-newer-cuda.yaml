# TensorFlow 1.8 on a GTX 1080 Ti whose newer driver and toolkit must stay.
all:
  hosts:
    gtx-1080ti:
  vars:
    cuda:
      - {version: 11.3, cudnn: unmanaged} # the one that is there stays the default
      - {version: 9.0, local_repo: true, components: [libraries], cudnn: 7.0.5}
    envs:
      tf: {python: 3.6, tensorflow: 1.8}
