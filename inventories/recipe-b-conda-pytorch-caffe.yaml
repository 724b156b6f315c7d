# The same machine, with frameworks from conda through TUNA.
all:
  hosts:
    gtx-1080ti:
  vars:
    mirror: tuna
    cuda: 9.0
    cudnn: 7.0.5
    conda: {accept_tos: true} # cudatoolkit 9.0 and Caffe are on `defaults`; read Anaconda's terms first
    envs:
      pytorch:
        python: 3.6
        torch: {version: 1.1.0+cu90, source: pytorch} # to go back further: {version: 0.1.12, source: soumith}
        file: {path: files/requirements.txt, installer: conda}
      caffe: {python: 2.7, caffe: 1.0}
