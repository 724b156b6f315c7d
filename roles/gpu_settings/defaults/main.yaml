# Watts for every card, or a mapping by the cards' indexes, such as {0: 300, 1: 250}.
gpu_settings_power_limit:

# `default`, or `exclusive_process` for one program on each card at a time.
gpu_settings_compute_mode:

# By module, such as {nvidia: NVreg_RestrictProfilingToAdminUsers=0}. A change takes a reboot.
gpu_settings_module_options: {}
