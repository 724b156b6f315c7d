# The machines of the Vagrantfile. With no GPU they get no driver, and CPU builds.
# A toolkit that is named is still installed, which tries NVIDIA's real repository.
old:
  hosts:
    ubuntu-1604:
    ubuntu-1804:
  vars:
    cuda: {version: 11.3, components: [compiler, cudart-dev]}
    cudnn: unmanaged

new:
  hosts:
    ubuntu-2004:
    ubuntu-2204:
    ubuntu-2404:
  vars:
    cuda: {version: 12.8, components: [compiler, cudart-dev]}
    cudnn: unmanaged

all:
  vars:
    envs:
      work: {torch: latest}
