nouveau_blacklist: /etc/modprobe.d/provision-blacklist-nouveau.conf

# Beside the `driver` role, a host that gets no NVIDIA driver keeps nouveau, and so its display.
# Without that role, this one was named for its own sake, and applies to any host with a card.
nouveau_disable: "{{ nouveau_host_gets_driver or (nouveau_host_has_card and nouveau_is_without_driver_role) }}"
