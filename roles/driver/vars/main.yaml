driver_is_managed: "{{ provision.driver is not none and provision.driver.managed }}"
