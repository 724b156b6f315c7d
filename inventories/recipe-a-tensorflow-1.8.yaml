# Ubuntu 16.04 with a GTX 1080 Ti: CUDA 9.0 from its local installer, cuDNN 7.0.5, TensorFlow 1.8.
all:
  hosts:
    gtx-1080ti:
  vars:
    cuda: {version: 9.0, local_repo: true}
    cudnn: 7.0.5
    ld_library_path: global # in every shell; without this, only in the env that needs it
    envs:
      tf: {python: 3.6, tensorflow: 1.8.0}
