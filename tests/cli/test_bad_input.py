"""Bad input exits 2 with a place, a cause and a hint, before any connection."""

import time

import pytest

from tests.project import CHECKOUT

HEAD = "all:\n  hosts:\n    box:\n  vars:\n"
VAULT = "!vault |\n      $ANSIBLE_VAULT;1.1;AES256\n      6162"


def assert_refused(project, place, *words, inventory="inventory.yaml", arguments=()):
    project.ssh_config = project.write("ssh_config", f"ProxyCommand touch {project.folder}/connected\n")
    error = project.run("apply", *arguments, inventory=inventory, expect=2).err
    for word in (place, "hint: ", "Nothing was changed.", *words):
        assert word in error
    assert not (project.folder / "connected").exists()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("cudda: 12.8", ["did you mean `cuda`"]),
        ("MIRROR: tuna", ["did you mean `mirror`"]),
        ("mirror: \uff54una", ["U+FF54"]),
        ("roles:", ["has no value"]),
        ("envs: {x: }\n    gpu_users: []", ["is for nobody"]),
        ("cuDNN: 9.1", ["did you mean `cudnn`"]),
        ("gpu_user: [a]", ["did you mean `gpu_users`"]),
        ("env: {work: {torch: 2.7}}", ["did you mean `envs`"]),
        ("ansible_usre: me", ["did you mean `ansible_user`"]),
        ("cuda: {verison: 12.8}", ["did you mean `version`"]),
        ("envs: {x: {pytorch: 2.7}}", ["unknown key `pytorch`", "`torch`"]),
        ("envs: {x: {python:3.11}}", ["space after the colon"]),
        ("envs: {torch: 2.7}", ["has no name"]),
        ("envs: {'a; reboot': {}}", ["cannot be the name of an env"]),
        ("envs: {x: {pip: ['--index-url=x']}}", ["not a pip requirement"]),
        ("envs: {x: {pip: [torch==2.7]}}", ["`torch: VERSION`"]),
        ("envs: {x: {pip: ['jax[cuda12]']}}", ["`jax: VERSION`"]),
        ("envs: {x: {caffe: latest}}", ["Terms of Service", "accept_tos"]),
        ("envs: {x: {caffe: {source: pip}}}", ["not on PyPI"]),
        ("envs: {x: {torch: 2.7+gpu}}", ["not a build"]),
        ("envs: {x: {torch: 1.10.2+cu116}}", ["its builds are cu102, cu111, cu113", "`torch: 1.10.2`"]),
        ("envs: {x: {torch: 'https://x/torch.whl'}}", ["published with"]),
        ("envs: {x: {torch: 'https://x/six-1-py3-none-any.whl'}}", ["cannot be the source of torch"]),
        ("envs: {x: {file: gone.txt}}", ["gone.txt does not exist"]),
        ("envs: {x: {file: {installer: conda}}}", ["needs a `path`"]),
        ("mirror: {channels: {nvidia: 'https://x/cloud'}}", ["must end in its name"]),
        ("envs: {x: {channels: [defaults]}}", ["Terms of Service", "accept_tos"]),
        ("envs: {x: {torch: 9.9}}", ["not a known release", "2.16.0"]),
        ("envs: {x: {python: 3.6, torch: 2.7}}", ["no build for Python 3.6", "3.9 to 3.13"]),
        ("envs: {x: {python: 3.1, torch: 2.7}}", ["no build for Python 3.1"]),
        ("cuda: 12.7", ["set `cuda: 12.6`"]),
        ("cuda: 12.8.1", ["write `12.8`"]),
        ("cuda: 12,8", ["one version or two"]),
        ("cuda: '{{ wanted }}'", ["`wanted` is undefined"]),
        ("cuda: '{{ cuda }}'", ["defined by itself"]),
        ("cuda: '{{ 1 | nope }}'", ["filter `nope`"]),
        ("cuda: '{{ oops'", ["template syntax"]),
        ("cuda: {{ wanted }}", ["quote a value that starts with a template"]),
        ("cuda: \u201c12.8\u201d", ["curly quotes"]),
        ("cuda: {version: 9.0, local_repo: gone.deb}", ["gone.deb does not exist"]),
        ("cudnn: {archive: gone.tgz}", ["gone.tgz does not exist"]),
        ("cudnn: 6.6", ["no cuDNN 6.6"]),
        ("driver: {version: 620, modules: proprietary}", ["has no proprietary modules"]),
        ("driver: 581", ["not known to have driver 581"]),
        ("mirror: tunna", ["did you mean `tuna`"]),
        ("mirror: {pypi: 'https://x/ --pre'}", ["not a URL"]),
        ("drain_roles: [x]", ["no role"]),
        ("cuda: {state: absent}", ["needs the toolkit's `version`"]),
        ("roles: [drivr]", ["did you mean `driver`"]),
        ("reboot: no", ["auto, never"]),
        ("ansible_port: ssh", ["not a port"]),
        ("ansible_host: -oProxyCommand=x", ["not an address"]),
        ("ansible_connection: winrm", ["cannot be `winrm`"]),
        ("ansible_ssh_private_key_file: gone", ["does not exist"]),
        (f"cuda: {VAULT}", ["ansible-vault"]),
        (f"ansible_become_password: {VAULT}", ["ansible-vault", "-K"]),
        ("x: !!python/object/apply:os.system [id]", ["not supported"]),
    ],
)
def test_a_bad_variable(project, line, words):
    project.write("inventory.yaml", f"{HEAD}    {line}\n".encode())
    assert_refused(project, "inventory.yaml:5", *words)


@pytest.mark.parametrize(
    ("name", "text", "line", "word"),
    [
        ("i.yaml", b"all:\n\thosts:\n", 2, "not tabs"),
        ("i.yaml", b"all:\n  hosts:\n    a:\n    a:\n", 4, "given twice"),
        ("i.yaml", b"all:\n  host:\n    a:\n", 2, "did you mean `hosts`"),
        ("i.yaml", b"all:\n  hosts:\n    - a\n", 2, "not a list"),
        ("i.yaml", b"- hosts: all\n", 1, "playbook"),
        ("i.yaml", b"", 1, "no hosts"),
        ("i.yaml", "all:\n  hosts\uff1a\n".encode(), 1, "U+FF1A"),
        ("i.yaml", "all:\n  # 实验室\n".encode("gbk"), 2, "save it as UTF-8"),
        ("i.yaml", b"a:\n  children:\n    b:\n      children:\n        a:\n", 5, "contain itself"),
        ("i.yaml", b"all:\n  hosts:\n    n[3:1]:\n", 3, "is empty"),
        ("i.yaml", b"all:\n  hosts:\n    a$(id):\n", 3, "not a host name"),
        ("i.ini", b"[a]\nbox port\n", 2, "key=value"),
        ("i.yaml", b"```yaml\nall:\n```\n", 1, "remove the ```"),
        ("i.ini", b"box\n[all:vars]\nmirror=tuna  # near\n", 3, "a comment is part of the value"),
        ("i.ini", b"[a:var]\n", 1, "did you mean `vars`"),
        ("i.ini", b"[gpus]\nbox\n[gpu:vars]\nx=1\n", 3, "did you mean `gpus`"),
        ("i.ini", b"[a]\nbox x='open\n", 2, "close the quote"),
    ],
)
def test_a_bad_file(project, name, text, line, word):
    project.write(name, text)
    assert_refused(project, f"{name}:{line}", word, inventory=name)


def alias_bomb():
    levels = [f"    l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 10)}]\n" for n in range(1, 12)]
    return HEAD + "    l0: &l0 x\n" + "".join(levels)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (alias_bomb(), "1,000,000 values"),
        ("all:\n  hosts:\n    n[0:999999999999]:\n", "100,000 hosts"),
        ("all:\n  hosts:\n    n[0:999][0:999][0:999]:\n", "100,000 hosts"),
        (HEAD + "    x: " + "[" * 100_000, "64 levels"),
        (HEAD + "#" * (17 << 20), "16 MiB"),
    ],
    ids=["aliases", "range", "ranges", "depth", "size"],
)
def test_limits_are_refused_quickly(project, text, limit):
    project.write("inventory.yaml", text.encode())
    start = time.monotonic()
    assert_refused(project, "inventory.yaml", limit)
    assert time.monotonic() - start < 10


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ("{command: ls, register: out}", ["`register`", "plannable"]),
        ("{debug: {msg: hi}}", ["`debug` is not a supported"]),
        ("{apt: {nmae: x}}", ["did you mean `name`"]),
        ("{apt: {name: x, state: presnt}}", ["did you mean `present`"]),
        ("{apt: {name: '-oEvil'}}", ["does not start with `-`"]),
        ("{file: {path: /x, mode: 644}}", ['"0644"']),
        ("{file: {path: '/{{ \"\" }}', state: absent}}", ["refusing to remove"]),
        ("{file: {state: touch}}", ["needs `path`"]),
        ("{copy: {src: gone, dest: /x}}", ["`gone` does not exist"]),
        ("{copy: {src: a, content: b, dest: /x}}", ["do not go together"]),
        ("{copy: {content: '{{ nope }}', dest: /x}}", ["`nope` is undefined"]),
        ("{lineinfile: {path: /x, line: a, regexp: '('}}", ["regular expression"]),
        ("{command: ls, notify: nobody}", ["no handler `nobody`"]),
        ("{command: ls, when: inventory_hostname}", ["neither true nor false"]),
        ("{command: ls, loop: word}", ["must be a list"]),
        ("{command: ls, become_user: guest}", ["add `become: true`"]),
        ('{lineinfile: {path: /x, line: "a\\nb"}}', ["`blockinfile`"]),
        ("{user: {name: x}}", ["the tasks shared with Ansible are apt"]),
        ("{command: '{{ hostvars.box.nope }}'}", ["has no 'nope'"]),
        ("{command: ls, shell: ls}", ["two actions"]),
    ],
)
def test_a_bad_task(project, task, words):
    project.inventory("box", roles=["mine"])
    project.role(f"# a role\n- {task}\n")
    assert_refused(project, "roles/mine/tasks/main.yaml:2", *words)


def test_a_template_error_gives_the_templates_line(project):
    project.inventory("box", roles=["mine"], colour="red")
    project.role("- template: {src: a.j2, dest: /x}")
    project.write("roles/mine/templates/a.j2", "one\ntwo\n{{ color }}\n")
    assert_refused(project, "roles/mine/templates/a.j2:3", "did you mean `colour`")


def test_a_conflict_cites_both_lines(project):
    project.write("inventory.yaml", f"{HEAD}    cuda: 9.1\n    envs:\n      tf: {{tensorflow: 1.8.0}}\n".encode())
    assert_refused(project, "inventory.yaml:5   cuda: 9.1", "inventory.yaml:7   tensorflow: 1.8.0", "[9.1, 9.0]")


@pytest.mark.parametrize(
    ("arguments", "place"),
    [(["-l", "!bx"], "--limit"), (["-e", "cuda"], "-e"), (["-e", "@gone"], "-e"), (["-t", "cdua"], "--tags")],
)
def test_a_bad_flag(project, arguments, place):
    project.inventory("box")
    assert_refused(project, place, arguments=arguments)


def test_a_missing_inventory(project):
    assert_refused(project, "gone.yaml", "No such file", inventory="gone.yaml")


def test_validate_gives_every_error_once_for_all_hosts(project):
    project.inventory("n[1:50]", cudda=12.8, reboot="maybe", envs={"x": {"pyton": 3.11}})
    errors = project.run("validate", "--json", expect=2).json["errors"]
    assert [len(error["hosts"]) for error in errors] == [50, 50, 50]


def test_users_own_variables_and_unused_secrets_are_left_alone(project):
    own = ["env: prod", "role: web", "gpus: 4", "cuda_home: /x", "rules: [a]", "later: '{{ nope }}'", f"token: {VAULT}"]
    project.write("inventory.yaml", (HEAD + "".join(f"    {line}\n" for line in own)).encode())
    assert "no errors" in project.run("validate").out


def test_validate_says_when_an_env_is_hidden(project):
    project.inventory("box", envs={"shared_one": {}})
    project.write("host_vars/box.yaml", {"envs": {"own": {}}})
    assert "the env `shared_one` is hidden" in project.run("validate").err


@pytest.mark.parametrize("path", sorted(CHECKOUT.glob("inventories/*.yaml")), ids=lambda path: path.name)
def test_shipped_inventories_are_valid(project, path):
    assert "no errors" in project.run("validate", inventory=path).out


def test_another_hosts_facts_are_refused(project):
    project.inventory("box", "other", roles=["mine"])
    project.role("- command: echo {{ hostvars.other.ansible_hostname | default('x') }}")
    assert_refused(project, "roles/mine/tasks/main.yaml:1", "another host's facts")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("https://me:s3cr/et@files.test/simple", "%2F"),
        (f"https://me:{'s3cr' * 40}@files.test/a b", "is not a URL"),
        ("me:s3cret@files.test/simple", "is not a URL"),
        ("https://me:s3cret s3cr3t@files.test/simple", "is not a URL"),
    ],
)
def test_a_bad_url_does_not_show_its_password(project, url, cause):
    project.inventory("box", mirror=[{"pypi": url}])
    error = project.run("validate", expect=2).err
    assert cause in error and "s3cr" not in error


@pytest.mark.parametrize(
    "line",
    ["ansible_password: *s3cret", "ansible_password: !s3cret", "mirror: {proxy: 'me:s3cret@proxy.test:3128'}"],
)
def test_an_error_does_not_quote_a_password(project, line):
    project.write("inventory.yaml", f"{HEAD}    {line}\n".encode())
    error = project.run("validate", expect=2).err
    listing = project.run("inventory", "-v", expect=None)
    assert "inventory.yaml:5" in error and "s3cr" not in error + listing.out + listing.err


@pytest.mark.parametrize(
    ("command", "arguments", "words"),
    [("doctor", ["--local"], "a host or --local, not both"), ("plan", ["--as", "box"], "--as needs")],
)
def test_flags_that_do_not_go_together(project, command, arguments, words):
    assert words in project.run(command, *arguments, inventory="me@box", expect=2).err


@pytest.mark.parametrize(
    ("lines", "line", "words"),
    [
        ("ws-1: {cuda:11.8, reboot:never}", 3, "space after the colon"),
        ("ws-1: {cuda\uff1a11.8, reboot\uff1anever}", 3, "U+FF1A"),
        ("ws-1: {cuda:\xa011.8}", 3, "U+00A0"),
        ("ws-1: {cuda\u223611.8}", 3, "U+2236"),
        ("ws-1: {cuda=11.8}", 3, "after `=`"),
        ("ws-1: {cuda 11.8}", 3, "after a space"),
        ("ws-1: {\uff43\uff55\uff44\uff41: 11.8}", 3, "U+FF43"),
        ("ws-1: {re\u2060bo\u2060ot: never}", 3, "U+2060"),
        ("ws-1: {reb\u043e\u043et: never}", 3, "U+043E"),
        ("ws-1: {torch: 2.7}", 3, "outside an env"),
        ("ws-1: {mine: {port:80}}", 3, "space after the colon"),
        ("ws-1:\n    vars:\n      reboot: never", 4, "`vars` is under `hosts:`"),
        ("ws-1:\n    children:\n      gpus:", 4, "`children` is under `hosts:`"),
        ("ws-1:\n    envs:\n      work: {python: 3.12}", 4, "`envs` is under `hosts:`"),
        ("ws-1:\n    driver: {version: 580}", 4, "`driver` is under `hosts:`"),
        ("ws-1:\n      vars:\n        reboot: never", 4, "`vars` stands among variables"),
        ("ws-1:\n      ws-2:\n        reboot: never", 4, "looks like a host"),
        ("ws-1:\n  vars:\n    hosts:\n      ws-2:", 5, "`hosts` stands among variables"),
    ],
)
def test_a_line_that_would_be_ignored_is_an_error(project, lines, line, words):
    project.write("inventory.yaml", f"all:\n  hosts:\n    {lines}\n".encode())
    error = " ".join(project.run("validate", expect=2).err.split())
    assert f"inventory.yaml:{line}" in error and words in error


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("group_vars/all.yaml", "vars:\n  reboot: never\n", "stands among variables"),
        ("host_vars/box.yaml", "{reboot:never}\n", "space after the colon"),
        ("host_vars/Box.yaml", "reboot: never\n", "rename it to box.yaml"),
        ("hosts.ini", "box cuda.version=11.8\n", "would not set `cuda`"),
        ("hosts.ini", "box \u200b\u200breboot=never\n", "U+200B"),
    ],
)
def test_a_line_that_would_be_ignored_in_another_file_is_an_error(project, name, text, words):
    project.inventory("box")
    project.write(name, text.encode())
    error = project.run("validate", inventory=name if name.endswith("ini") else "inventory.yaml", expect=2).err
    assert f"{name}:1" in error and words in error


def test_names_that_only_resemble_mistakes_are_left_alone(project):
    text = """
        all:
          hosts: {gpu: , "n[1:2]": , web:2222: , mirror: {port: 80}, cuda: {ansible_host: a}}
          vars: {hosts: {db: 10.0.0.1}, my-name: x, 实验室: x, ports: {"80:80": }, extra_rules: [a]}
        own:
          vars: {torch: 2.7, envs: {work: {torch: "{{ torch }}"}}}
          hosts: {ws-1: }
    """
    project.write("host_vars/ws-2.yaml", "reboot: never")
    project.write("inventory.yaml", text)
    project.run("validate")


def test_settings_that_no_role_would_carry_out_are_an_error_that_names_extra_roles(project):
    project.role("- command: echo cuda envs", "tools")
    wishes = {"cuda": 12.8, "envs": {"work": {"python": 3.12}}}
    project.inventory("box", roles=["tools"], **wishes)
    errors = project.run("validate", "--json", expect=2).json["errors"]
    assert len(errors) == 2 and all("`extra_roles`" in error["hint"] for error in errors)
    project.inventory("box", extra_roles=["tools"], **wishes)
    project.run("validate")
    project.run("validate", "-e", "roles=tools")
    project.role("- command: install-cuda {{ cuda }}", "own")
    project.inventory("box", roles=["own"], cuda=12.8)
    project.run("validate")


@pytest.mark.parametrize(
    ("setting_in", "roles_in", "status"),
    [
        ("group_vars/all", "host_vars/box", 0),
        ("group_vars/all", "group_vars/small", 0),
        ("group_vars/small", "group_vars/small", 2),
        ("host_vars/box", "group_vars/all", 2),
        ("group_vars/small", "group_vars/all", 2),
    ],
)
def test_a_setting_from_a_wider_group_may_go_unused(project, setting_in, roles_in, status):
    project.write("inventory.yaml", {"small": {"hosts": {"box": None}}, "others": {"hosts": {"other": None}}})
    project.write(f"{setting_in}/setting.yaml", {"driver": 580})
    project.write(f"{roles_in}/roles.yaml", {"roles": ["shell"]})
    project.run("validate", expect=status)


def test_a_roles_folder_of_defaults_and_its_json_files_are_read(project):
    project.inventory("box", roles=["mine"])
    project.write("roles/mine/defaults/main/users.yaml", {"owner": "-bad"})
    project.write("roles/mine/tasks/main.json", '[{"file": {"path": "/x", "owner": "{{ owner }}"}}]')
    assert_refused(project, "roles/mine/tasks/main.json:1", "does not start with `-`")
