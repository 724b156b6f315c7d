cuda_managed: "{{ provision.toolkits | selectattr('managed') | list }}"
cuda_with_older_gcc: "{{ cuda_managed | selectattr('gcc') | selectattr('has_nvcc') | list }}"
cuda_driver_packages:
  - cuda-drivers*
  - libcuda1-*
  - libnvidia-compute*
  - nvidia-[0-9]*
  - nvidia-dkms*
  - nvidia-driver*
  - nvidia-kernel*
cuda_package_patterns: [cuda-X-Y, cuda-*-X-Y, cuda-toolkit-X-Y-*, cuda-repo-*-X-Y-local*, gds-tools-X-Y, libcu*-X-Y, libn*-X-Y]
