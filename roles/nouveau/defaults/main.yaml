nouveau_blacklist: /etc/modprobe.d/provision-blacklist-nouveau.conf
# Beside the `driver` role, a host that gets no NVIDIA driver keeps nouveau, and so its display.
# Without that role, this one was named for its own sake.
nouveau_disable: >-
  {{ (provision.driver is not none and provision.driver.managed)
     or (provision.gpus | length > 0 and "driver" not in ansible_role_names | default([])) }}
