"""role/ as pyinfra spells it."""

from pyinfra.operations import apt, files

apt.packages(packages=["tree"], update=True, cache_time=3600)
apt.packages(packages=["hello"])
for folder in ("", "/bin", "/etc", "/data"):
    files.directory(path=f"/opt/lab{folder}", mode="755")
for name in ("start", "stop", "status", "backup", "report"):
    files.put(src="roles/bench/files/tool.sh", dest=f"/opt/lab/bin/{name}", mode="755", create_remote_dir=False)
for name in ("web", "queue", "store", "mail", "audit"):
    files.template(
        src="roles/bench/templates/site.conf.j2",
        dest=f"/opt/lab/etc/{name}.conf",
        mode="644",
        create_remote_dir=False,
        site="lab",
        ports=[8000, 8001, 8002],
    )
for name in ("start", "stop", "status", "backup"):
    files.link(path=f"/usr/local/bin/lab-{name}", target=f"/opt/lab/bin/{name}", create_remote_dir=False)
for path in ("/etc/bash.bashrc", "/etc/profile", "/etc/skel/.bashrc", "/etc/skel/.profile"):
    files.block(path=path, content="export LAB=/opt/lab", marker="# {mark} ANSIBLE MANAGED BLOCK")
