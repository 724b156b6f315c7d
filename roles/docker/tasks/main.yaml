# Installs Docker with NVIDIA's runtime. The `container_toolkit` role, which brings that runtime, is run before it.

# This comes before the package, which starts the daemon.
- name: Write Docker's settings
  become: true
  docker_settings:
    path: /etc/docker/daemon.json
    values: "{{ provision.docker.settings }}"
    nvidia_runtime: "{{ provision.driver is not none }}"
    # While containers run, a mistake would otherwise show only at the next boot. Docker can check a file since version 23.
    validate:
      - sh
      - -c
      - 'if dockerd --help 2>&1 | grep -q -e --validate; then dockerd --validate --config-file "$0"; fi'
      - "%s"

# A Docker that is there stays, wherever it came from.
- name: Install Docker
  become: true
  when: not provision.docker.is_installed
  apt:
    name: docker.io
    may_remove: []

- name: Have Docker run with its settings
  become: true
  docker_daemon:
    nvidia_runtime: "{{ provision.driver is not none }}"
    restart_for_settings: "{{ provision.docker.settings | length > 0 }}"

- name: "{{ 'Docker has the NVIDIA runtime' if provision.driver else 'Docker runs' }}"
  become: true
  check:
    argv: [docker, info]
    expect: "Runtimes:{{ '.* nvidia' if provision.driver }}"
