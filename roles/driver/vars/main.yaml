driver_is_managed: "{{ provision.driver is not none and provision.driver.managed }}"

# A driver from Ubuntu needs that repository too on a B200 board, since only it has nvlsm, which the switches need.
driver_needs_nvidias_repository: >-
  {{ not provision.driver.kept and (provision.driver.source == "nvidia" or provision.driver.needs_ib_umad) }}

# A pattern for the package versions of the driver's branch, such as 580.95.05-0ubuntu1.
driver_branch_versions: "{{ provision.driver.branch }}[.-]*"

# These depend on a particular driver, and so may have to go when it changes. The toolkits themselves stay.
driver_cuda_metapackages:
  - cuda
  - cuda-[0-9]*
  - cuda-runtime-*
  - cuda-demo-suite-*
