driver_is_managed: "{{ provision.driver is not none and provision.driver.managed }}"
# Only that repository has nvlsm, which the switches of a B200 board need.
driver_needs_nvidias_repository: >-
  {{ not provision.driver.kept and (provision.driver.source == "nvidia" or provision.driver.needs_ib_umad) }}
