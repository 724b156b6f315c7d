container_toolkit_debian_architecture: "{{ 'arm64' if ansible_architecture == 'aarch64' else 'amd64' }}"
