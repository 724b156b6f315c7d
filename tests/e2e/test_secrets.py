"""A marked secret in every setting that can hold one, through every command. None may come out anywhere."""

import base64
import re

import pytest

from tests.e2e import ballast

MARK = "MARKED"
CUDNN = "compute/cudnn/redist/cudnn/linux-x86_64/cudnn-linux-x86_64-9.3.0.75_cuda12-archive.tar.xz"
MIRROR = "mirrors.ustc.edu.cn"
# What another account can see: every command line, all the time.
WATCH = "while sleep .05; do ps -eww -o args; done | awk '!seen[$0]++ {print; fflush()}' > /root/processes"
READABLE = "grep -rlIs -D skip MARKE[D]- /etc /home /opt /root /run /srv /tmp /var /usr/local /dev/shm; true"

TASKS = """
- name: Sign in with {{ wandb_api_key }}
  shell: "echo {{ wandb_api_key }} {{ ansible_become_password }} {{ lab.database.password }} {{ cli_token }}; sleep .3"
  args: {creates: /srv/private/token}
- {shell: "echo MARKED-unnamed > /dev/null; sleep .3", no_log: true, args: {creates: /srv/private/token}}
- {command: printenv HF_TOKEN, environment: {HF_TOKEN: MARKED-environment}, args: {creates: /srv/private/token}}
- shell: "echo {{ lookup('env', 'CI_TOKEN') }} {{ from_a_file_secret }} {{ default_password }} {{ item.password }}"
  loop: [{name: ann, password: MARKED-loop}]
  args: {creates: /srv/private/token}
- {become: true, file: {path: /srv/private, state: directory}}
- {become: true, copy: {dest: /srv/private/token, content: "MARKED-contents\\n", mode: "0600"}}
- {become: true, lineinfile: {path: /root/closed, line: added}}
- get_url:
    url: https://me:MARKED-files@files.test/tool?token=MARKED-query
    dest: ~/tool
    headers: {X-Api-Key: MARKED-header}
- check: {argv: [sh, -c, 'echo "$API_TOKEN"'], expect: "-"}
  environment: {API_TOKEN: MARKED-check}
"""


def secrets_in(text):
    """Also in base64, as an HTTP login travels."""
    for word in re.findall(r"Basic ([\w+/]+=*)", text):
        text += base64.b64decode(word + "==").decode(errors="replace")
    return set(re.findall(rf".{{0,60}}{MARK}-[\w-]*", text))


def plant(project, sandbox, shape, **mirror):
    sandbox.publish("https://files.test/tool", b"tool")
    sandbox.publish("https://files.test/ballast-5.0-py3-none-any.whl", ballast.wheel("5.0", 1))
    shape("files.test/", login="me:MARKED-files")
    shape(f"{MIRROR}/", login="me:MARKED-mirror")
    site, nvidia = f"https://me:MARKED-mirror@{MIRROR}", "https://me:MARKED-nvidia@developer.download.nvidia.cn"
    project.write("secret.txt", "MARKED-file\n")
    project.write("requirements.txt", f"--extra-index-url {site}/pypi/simple\ndocopt\n")
    project.env["CI_TOKEN"] = "MARKED-controller"
    project.role(TASKS, defaults={"default_password": "MARKED-default"})
    project.inventory(
        "box",
        ansible_password="MARKED-login",
        ansible_become_password="MARKED-login",
        wandb_api_key="MARKED-wandb",
        lab={"database": {"user": "ann", "password": "MARKED-nested"}},
        from_a_file_secret="{{ lookup('file', 'secret.txt') }}",
        mirror={
            "apt": f"{site}/ubuntu",
            "nvidia": nvidia,
            "conda": f"{site}/anaconda",
            "pypi": f"{site}/pypi/simple",
            "torch": "https://me:MARKED-torch@mirror.nju.edu.cn/pytorch/whl",
            **mirror,
        },
        cuda=12.8,
        cudnn={"version": "9.3.0", "archive": f"{nvidia}/{CUDNN}"},
        envs={
            "work": {
                "python": 3.11,
                "torch": "2.7+cu128",
                "file": "requirements.txt",
                "channels": [f"{site}/anaconda/cloud/conda-forge"],
                "pip": ["ballast @ https://me:MARKED-files@files.test/ballast-5.0-py3-none-any.whl?token=MARKED-query"],
            },
            "variables": {"file": "environment.yml"},
        },
        extra_roles=["mine"],
    )
    project.write("environment.yml", {"dependencies": ["python=3.11"], "variables": {"HF_TOKEN": "MARKED-variable"}})


@pytest.mark.parametrize("mirror", [{}, pytest.param({"cache": True}, marks=pytest.mark.real)], ids=["direct", "cache"])
def test_no_secret_reaches_output_logs_plans_locks_the_process_list_or_a_readable_file(
    project, new_host, sandbox, shape, mirror
):
    host = new_host(password="MARKED-login", sudo_password="MARKED-login")
    # Homes as Ubuntu made them until 20.04, so that each file's own mode has to do the work.
    host.root("chmod 755 /home/lab; echo MARKED-closed > /root/closed")
    host.root(f"cat > /root/watch <<'END'\n{WATCH}\nEND")
    unit = "[Service]\nExecStart=/bin/sh /root/watch\n[Install]\nWantedBy=multi-user.target"
    host.root(f"echo '{unit}' > /etc/systemd/system/watch.service; sed -i 's/ > / >> /' /root/watch")
    host.root("systemctl -q enable --now watch")
    if mirror:  # the cache runs on the controller, which does not know the sandbox's CA
        project.write("ca.pem", host.sh("cat /etc/ssl/certs/ca-certificates.crt").encode())
        mirror = mirror | {"ca": "ca.pem"}
    proxy = sandbox.proxy
    plant(project, sandbox, shape, proxy=proxy, **mirror)
    shown = []

    def run(command, *arguments, **options):
        result = project.run(command, *arguments, "-e", "cli_token=MARKED-extra", **options)
        shown.append(result.out + result.err)

    for flags in (["-v"], ["--json"]):
        run("inventory", *flags)
        run("validate", *flags)
    run("plan", "-v", "--out", "saved")
    run("plan", "--markdown")
    run("apply", "-v", "--json", "--yes", inventory="saved")
    readable = set(host.root(f"runuser -u guest -- sh -c '{READABLE}'").split())
    for command in ("verify", "status", "doctor", "lock", "history"):
        run(command, "-v", "--json")
    run("update", "-v", "--dry-run")
    run("capture", "-o", "captured.yaml", "-k", "-K", inventory="box", stdin="MARKED-login\nMARKED-login\n")
    host.sh("rm -r miniforge3/envs/work .cache/pip miniforge3/pkgs/python-3.11*")
    run("apply", "-v", "--locked")
    readable |= set(host.root(f"runuser -u guest -- sh -c '{READABLE}'").split())
    run("rollback", "-v", "--yes")
    run("rollback", "-v", "--dry-run")
    run("prune", "-v", "--yes")
    shown.append(project.resolve("--gpu", "rtx4090", "--file", "requirements.txt", "--json").out)

    processes = host.root("cat /root/processes")
    assert all(words in processes for words in ("-m pip install", "conda create", "apt-get", "sleep .3"))
    stored = [
        (project.folder / name).read_text() for name in ("saved", "inventory.lock", "captured.yaml", "captured.lock")
    ]
    everything = "\n".join([*shown, project.logs(), *stored, processes])
    assert secrets_in(everything) == set() and readable == set()
    assert proxy.partition("@")[0].rpartition(":")[2] + "@" not in everything
    assert host.root("cat /srv/private/token") == "MARKED-contents"
