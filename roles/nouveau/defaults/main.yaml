nouveau_blacklist: /etc/modprobe.d/provision-blacklist-nouveau.conf
# Without NVIDIA's driver to follow, a host keeps nouveau and so its display.
nouveau_disable: "{{ provision.driver is not none and provision.driver.managed }}"
