persistence_driver_runs: "{{ provision.driver is not none and provision.driver.runs }}"
