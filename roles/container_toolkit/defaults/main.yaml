container_toolkit_site: https://nvidia.github.io/libnvidia-container
