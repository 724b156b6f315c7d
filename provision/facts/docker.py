"""Commands that ask a running Docker about itself. None starts it, as its socket would."""

_IF_RUNNING = 'systemctl is-active --quiet docker || exit 0; exec docker "$@"'
RUNNING_CONTAINERS = ["sh", "-c", _IF_RUNNING, "sh", "ps", "--format", "{{.Names}}"]
RUNTIMES = ["sh", "-c", _IF_RUNNING, "sh", "info", "--format", "{{range $name, $_ := .Runtimes}}{{$name}} {{end}}"]
DAEMON_PACKAGES = ("docker.io", "docker-ce", "moby-engine")
# Upgrading one of these restarts the daemon or its runtime.
RESTARTING_PACKAGES = (*DAEMON_PACKAGES, "docker-ce-*", "containerd", "containerd.io", "moby-containerd")
