container_toolkit_site: https://nvidia.github.io/libnvidia-container
# The key does not follow the site, since a mirror could sign anything with a key of its own.
container_toolkit_key: https://nvidia.github.io/libnvidia-container/gpgkey
