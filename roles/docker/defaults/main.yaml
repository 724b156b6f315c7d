# Settings for /etc/docker/daemon.json, such as {data-root: /data/docker}.
docker_settings: {}
