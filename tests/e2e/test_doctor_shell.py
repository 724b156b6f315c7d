"""`doctor` on faults in an account's shell, home and settings. It finds them by comparison, with no rule for any."""

import base64
import json
import shlex

import pytest

from provision.doctor.judging import advice
from tests.e2e.by_hand import doctor, fetch, notes
from tests.e2e.conftest import HEALTHY_SETTINGS
from tests.e2e.remedies import SITE, WORK, Case, check_case, each, in_bashrc
from tests.sandbox.content.libraries import stub

STUBS = "/usr/local/cuda-12.8/targets/x86_64-linux/lib/stubs"
NVCC = "/usr/local/cuda-12.8/bin/nvcc"
RUNTIME_SETTINGS = "/etc/nvidia-container-runtime/config.toml"
USER_SITE = "/home/lab/.local/lib/python3.11/site-packages"
MINICONDA = "https://repo.anaconda.com/miniconda/Miniconda3-py311_23.10.0-1-Linux-x86_64.sh"
FOLLOWED_IN_A_TERMINAL = {advice.UNSET, advice.TRY_IN_A_TERMINAL}


def library_at(path, content, then):
    def build(host, project):
        encoded = base64.b64encode(content()).decode()
        host.root(f"mkdir -p $(dirname {path}) && echo {encoded} | base64 -d > {path}")
        host.sh(then)

    return build


def stub_libcuda(then):
    """The toolkit's stub answers each call with error 34."""
    return library_at(f"{STUBS}/libcuda.so.1", lambda: stub("libcuda.so.1", "cuInit", 34), then)


def old_cudnn(then):
    return library_at("/opt/old/lib/libcudnn.so.9", lambda: stub("libcudnn.so.9", "cudnnGetVersion", 90100), then)


def newer_cudnn(then):
    return library_at("/opt/new/lib/libcudnn.so.9", lambda: stub("libcudnn.so.9", "cudnnGetVersion", 92100), then)


def second_conda(host, project):
    fetch(host, MINICONDA, "/tmp/miniconda.sh")
    host.sh("bash /tmp/miniconda.sh -b -p ~/miniconda3 && ~/miniconda3/bin/conda init -q bash")


def pip_conf(text):
    return f"mkdir -p .config/pip && printf {shlex.quote(text)} > .config/pip/pip.conf"


def only_ubuntus_old_nvcc(host, project):
    nvcc = "#!/bin/sh\necho 'Cuda compilation tools, release 10.1, V10.1.243'\n"
    host.root(f"printf {shlex.quote(nvcc)} > /usr/bin/nvcc && chmod +x /usr/bin/nvcc && mv /usr/local/cuda* /root")


def guard_the_exec(host, project):
    guard = advice.GUARD_EXEC.format(shell="BASH", place="").split("`")[1]
    host.sh(f"sed -i '$d' .bashrc && echo '{guard} exec sh' >> .bashrc")


def a_file_in_the_home_breaks_torch(host, project):
    reads_settings = "import json; p = os.path.expanduser('~/.config/torch/settings.json'); "
    reads_settings += "os.path.exists(p) and json.load(open(p))"
    host.sh(f"echo {shlex.quote(reads_settings)} >> {SITE}/torch/__init__.py")
    host.sh("mkdir -p .config/torch .config/other && echo '{' > .config/torch/settings.json")


def a_virtualenv(then):
    copy = f"cp -r {SITE}/torch* {SITE}/nvidia* v/lib/*/site-packages"
    return f"{WORK}/bin/python -m venv --without-pip ~/v && {copy} && {then}"


CASES = [
    Case(
        "a working torch in the user site",
        f"mkdir -p {USER_SITE} && cp -r {SITE}/torch {SITE}/nvidia {USER_SITE} && mv {SITE}/provision*.pth .",
        "env work",
        f"{USER_SITE}/torch, from `pip install --user`, hides the env's own",
        advice.SET_IN_CONDA,
        undo=f"mv provision*.pth {SITE}",
        is_slow=False,
    ),
    Case(
        "the stub libcuda on LD_LIBRARY_PATH",
        stub_libcuda(in_bashrc(f"export LD_LIBRARY_PATH=/usr/local/lib:{STUBS}:/opt/none")),
        "shell (lab)",
        [f"LD_LIBRARY_PATH has {STUBS} (set in /home/lab/.bashrc:", "a stub that is only for linking"],
        advice.REMOVE_ENTRY,
    ),
    Case(
        "a second conda",
        second_conda,
        "env work",
        "the login shell has /home/lab/miniconda3, but the env belongs to /home/lab/miniforge3",
        advice.ADD_ENVS_FOLDER,
        undo="rm -rf miniconda3 && sed -i /miniconda3/d .conda/environments.txt",
        is_slow=False,
    ),
    Case(
        "a profile that does not read bashrc",
        "echo 'umask 022' > .bash_profile",
        "env work",
        "/home/lab/.bash_profile, which does not read ~/.bashrc",
        advice.READ_BASHRC,
        is_slow=False,
    ),
    Case(
        "pip installs for the user",
        pip_conf("[global]\\ntimeout = 9\\n[install]\\nuser = true\\n"),
        "pip (lab)",
        "user = true (set in /home/lab/.config/pip/pip.conf:4)",
        advice.REMOVE_LINE,
        "note",
        is_slow=False,
    ),
    Case(
        "a dead index",
        pip_conf("[global]\\nindex-url = http://me:hunter22@127.0.0.1:9/simple\\n"),
        "pip (lab)",
        ["***@127.0.0.1:9 (set in /home/lab/.config/pip/pip.conf:2)", "Connection refused"],
        advice.REMOVE_LINE,
        "note",
        is_slow=False,
    ),
    Case(
        "pip requires a virtualenv",
        in_bashrc("export PIP_REQUIRE_VIRTUALENV=true"),
        "pip (lab)",
        ["require-virtualenv = true (set in /home/lab/.bashrc:", "refuse to install into a conda env"],
        advice.REMOVE_SETTING,
        "note",
        is_slow=False,
    ),
    Case(
        "the only nvcc is Ubuntu's old one",
        only_ubuntus_old_nvcc,
        "shell (lab)",
        "nvcc is /usr/bin/nvcc, CUDA 10.1, which cannot compile for RTX 3090",
        advice.INSTALL_TOOLKIT,
        "note",
        by_hand=lambda host, project: project.apply("--yes"),
        undo="sudo sh -c 'rm -rf /usr/bin/nvcc /root/cuda*'",
    ),
    Case(
        "every GPU is hidden",
        in_bashrc("if true; then\n  export CUDA_VISIBLE_DEVICES=\nfi"),
        "shell (lab)",
        ["CUDA_VISIBLE_DEVICES= (set in /home/lab/.bashrc:", "hides every GPU"],
        advice.REMOVE_SETTING,
    ),
    Case(
        "a card that is not there, in /etc/environment",
        "echo 'CUDA_VISIBLE_DEVICES=\"3\"' | sudo tee -a /etc/environment",
        "shell (lab)",
        "CUDA_VISIBLE_DEVICES=3 (set in /etc/environment:",
        advice.REMOVE_LINE,
    ),
    Case(
        "a variable among conda's settings for the env",
        "conda env config vars set -n work CUDA_VISIBLE_DEVICES=-1",
        "env work",
        "CUDA_VISIBLE_DEVICES=-1 (set in conda's settings for the env)",
        advice.UNSET_IN_CONDA,
    ),
    Case(
        "another cuDNN, from a file that an activation hook reads",
        old_cudnn(
            f"mkdir -p {WORK}/etc/conda/activate.d && echo '. ~/paths.sh' > {WORK}/etc/conda/activate.d/mine.sh && "
            "printf 'OLD=/opt/old\\nexport LD_LIBRARY_PATH=$OLD/lib\\n' > paths.sh"
        ),
        "env work",
        ["LD_LIBRARY_PATH=/opt/old/lib (set in /home/lab/paths.sh:2)", "/opt/old/lib/libcudnn.so.9 is loaded"],
        advice.REMOVE_SETTING,
        undo=f"rm {WORK}/etc/conda/activate.d/mine.sh",
        is_slow=False,
    ),
    Case(
        "another cuDNN that works so far",
        newer_cudnn(in_bashrc("export LD_LIBRARY_PATH=/opt/new/lib:/usr/local/lib")),
        "env work",
        "/opt/new/lib/libcudnn.so.9 is loaded in place of the env's own",
        advice.REMOVE_ENTRY,
        "note",
    ),
    Case(
        "a script with a module's name",
        "echo 'print(1)' > torch.py",
        "env work",
        "/home/lab/torch.py, in the working folder, is imported in place of the real module",
        advice.MOVE_ASIDE,
        undo="rm -f torch.py*",
    ),
    Case(
        "a settings file in the home",
        a_file_in_the_home_breaks_torch,
        "env work",
        "/home/lab/.config/torch/settings.json, in the home, is at fault",
        advice.MOVE_ASIDE,
        undo=f"sed -i '$d' {SITE}/torch/__init__.py; rm -r .config/torch",
    ),
    Case(
        "PYTHONHOME",
        in_bashrc("export PYTHONHOME=/opt/nothing"),
        "shell (lab)",
        "PYTHONHOME=/opt/nothing (set in /home/lab/.bashrc:",
        advice.REMOVE_SETTING,
    ),
    Case(
        "an alias for python",
        in_bashrc("alias python=/usr/bin/python3"),
        "env work",
        ["`python` is an alias or a function (set in /home/lab/.bashrc:", "starts /usr/bin/python3"],
        advice.REMOVE_SETTING,
    ),
    Case(
        "another Python first on the PATH",
        "mkdir -p shims && ln -sf /usr/bin/python3 shims/python && "
        + in_bashrc("conda activate base; export PATH=~/shims:$PATH"),
        "env work",
        "`python` is /home/lab/shims/python, since PATH has /home/lab/shims (set in /home/lab/.bashrc:",
        advice.REMOVE_ENTRY,
        by_hand="sed -i 's#~/shims:##' .bashrc",
    ),
    Case(
        "a limit on virtual memory",
        in_bashrc("ulimit -v 8000000"),
        "shell (lab)",
        "`ulimit -v` limits the virtual memory to 8000000 (set in /home/lab/.bashrc:",
        advice.REMOVE_SETTING,
    ),
    Case(
        "a bashrc that starts another shell",
        in_bashrc("exec sh"),
        "shell (lab)",
        "replaces or ends the shell, in /home/lab/.bashrc:",
        advice.GUARD_EXEC,
        by_hand=guard_the_exec,
    ),
    Case(
        "set -e, and a last command that fails",
        in_bashrc("set -e\n[ -f ~/.extra ] && . ~/.extra"),
        "shell (lab)",
        ["`set -e` in /home/lab/.bashrc:", "ends every login"],
        advice.REMOVE_SETTING,
        by_hand="sed -i 's/^set -e$/true/' .bashrc",
    ),
    Case(
        "a line that replaces the PATH",
        in_bashrc("export PATH=/usr/bin:/bin"),
        "shell (lab)",
        ["nvcc is not on the PATH", "since /home/lab/.bashrc:", "replaces the whole PATH"],
        advice.KEEP_PATH,
        "note",
        by_hand="sed -i '$s/$/:$PATH/' .bashrc",
    ),
    Case(
        "conda is not set up in the shell",
        "sed -i '/BEGIN provision/,/END provision/d' .bashrc",
        "env work",
        "no start-up file sets conda up",
        advice.INIT_CONDA,
    ),
    Case(
        "a CUDA_HOME that is not there",
        in_bashrc("export CUDA_HOME=/usr/local/cuda-9.0"),
        "shell (lab)",
        "CUDA_HOME is /usr/local/cuda-9.0 (set in /home/lab/.bashrc:",
        advice.REMOVE_SETTING,
        "note",
    ),
    Case(
        "architectures for another card",
        in_bashrc("export TORCH_CUDA_ARCH_LIST='7.0;7.5'"),
        "env work",
        "has extensions built without code for RTX 3090",
        advice.REMOVE_SETTING,
        "note",
    ),
    Case(
        "a compiler that is gone, in one env",
        "conda env config vars set -n work CC=/opt/gcc-7/bin/gcc",
        "env work",
        "does not build with CC=/opt/gcc-7/bin/gcc",
        None,
        "note",
    ),
    Case(
        "a small temporary folder",
        "sudo mount -t tmpfs -o size=20M none /mnt && " + in_bashrc("export TMPDIR=/mnt"),
        "shell (lab)",
        "/mnt has only 2",
        None,
        "note",
        undo="sudo umount /mnt",
    ),
    Case(
        "a temporary folder that is mounted noexec",
        "sudo mount -t tmpfs -o size=9G,noexec none /mnt && " + in_bashrc("export TMPDIR=/mnt"),
        "shell (lab)",
        "/mnt is mounted noexec",
        advice.ALLOW_PROGRAMS,
        "note",
        by_hand="sudo mount -o remount,exec /mnt",
        undo="sudo umount /mnt",
    ),
    Case(
        "an interface of another cluster",
        in_bashrc("export GLOO_SOCKET_IFNAME=bond7"),
        "env work",
        "names none of this host's interfaces",
        advice.REMOVE_SETTING,
        "note",
    ),
    Case(
        "a cache that belongs to root",
        "sudo mkdir -p .triton/cache",
        "shell (lab)",
        "lab may not write to /home/lab/.triton",
        advice.TAKE_BACK,
        "note",
    ),
    Case(
        "the lock of a build that was interrupted",
        "mkdir -p .cache/torch_extensions/py311/fused && touch -d yesterday .cache/torch_extensions/py311/fused/lock",
        "shell (lab)",
        "an interrupted build has left /home/lab/.cache/torch_extensions/py311/fused/lock",
        advice.MOVE_ASIDE,
        "note",
    ),
    Case(
        "an empty record in Triton's cache",
        "mkdir -p .triton/cache/ab && touch .triton/cache/ab/kernel.json",
        "shell (lab)",
        "/home/lab/.triton/cache/ab/kernel.json, and the next one fails",
        advice.MOVE_ASIDE,
        "note",
    ),
    Case(
        "a gcc without its g++",
        "sudo ln -s /usr/bin/gcc-12 /usr/local/bin/gcc",
        "shell (lab)",
        "needs g++-12, the C++ compiler of the same version as gcc",
        advice.APT_INSTALL,
        "note",
        undo="sudo rm /usr/local/bin/gcc",
    ),
    Case(
        "a gcc that is too new for nvcc",
        f"sudo ln -s /usr/bin/gcc-12 /usr/local/bin/gcc && sudo sed -i.new 's/int(\"14\")/11/' {NVCC}",
        "shell (lab)",
        "takes no gcc later than 11",
        advice.GIVE_NVCC_ITS_GCC,
        "note",
        undo=f"sudo rm /usr/local/bin/gcc /usr/local/cuda/nvvm/bin/g[c+]*; sudo mv {NVCC}.new {NVCC}",
    ),
    Case(
        "a container runtime that is set up for a rootless Docker",
        f"sudo mkdir -p $(dirname {RUNTIME_SETTINGS}) && echo 'no-cgroups = true' | sudo tee {RUNTIME_SETTINGS}",
        "docker",
        f"{RUNTIME_SETTINGS} has no-cgroups = true",
        None,
        "note",
        undo=f"sudo rm {RUNTIME_SETTINGS}",
    ),
    Case(
        "a start-up file that does not parse",
        in_bashrc("if true; then\nfi"),
        "shell (lab)",
        "/home/lab/.bashrc: line",
        None,
        "note",
    ),
    Case(
        "a start-up file that waits for an answer",
        in_bashrc("until read -r answer; do sleep 1; done"),
        "shell (lab)",
        "a login does not get past /home/lab/.bashrc:",
        None,
        fails_verify=False,  # it does, but only after each check's own time limit
    ),
    Case(
        "a proxy for localhost too",
        in_bashrc("export https_proxy=http://127.0.0.1:9"),
        "env work",
        "no_proxy lacks localhost",
        advice.SET_IN_CONDA,
        "note",
    ),
    Case(
        "a virtualenv that has been moved",
        a_virtualenv("mv v moved"),
        "~/moved",
        "this virtualenv was made at /home/lab/v",
        advice.MOVE_VENV_BACK,
        undo="rm -rf v moved",
        fails_verify=False,
    ),
    Case(
        "a virtualenv whose library is not on the loader's path",
        a_virtualenv(
            "cd v/lib/*/site-packages && mv nvidia/cudnn nvidia/other && "
            "sed -i s/libcudnn.so.9/libcudnn.so.7/ torch/lib/libkernels.so && cd nvidia/other/lib && "
            "mv libcudnn.so.9 libcudnn.so.7"
        ),
        "~/v",
        "libcudnn.so.7 is installed, but the loader does not find it",
        advice.SET_IN_FILE,
        undo="rm -rf v",
        fails_verify=False,
    ),
]


@each(CASES)
def test_the_cause_is_named_and_its_remedy_works(case, healthy, project):
    check_case(case, healthy, project)


def test_a_healthy_host_is_called_so_and_shows_what_was_loaded(project, healthy):
    project.inventory("box", **HEALTHY_SETTINGS)
    for given in ("box", "inventory.yaml"):
        found = doctor(project, host=given, expect=0)
        assert found["verdict"] == "healthy" and {link["status"] for link in found["links"]} == {"ok"}
    assert found["loaded"]["env work"]["torch"] == f"{SITE}/torch/__init__.py"
    assert found["loaded"]["env work"]["libcudnn.so.9"] == f"{SITE}/nvidia/cudnn/lib/libcudnn.so.9"
    assert found["cudnn"] == {"/usr/lib/x86_64-linux-gnu": "9.21.0", f"{SITE}/nvidia/cudnn/lib": "9.7.1.26"}


@pytest.mark.parametrize(
    "line", ["set -x", pytest.param("""trap 'printf "\\e]0;%s\\a" "$BASH_COMMAND"' DEBUG""", marks=pytest.mark.real)]
)
def test_a_shell_that_prints_at_each_command_gets_no_alarm(project, healthy, line):
    healthy.sh(in_bashrc(line))
    project.inventory("box", **HEALTHY_SETTINGS)
    assert doctor(project, host="inventory.yaml", expect=0)["verdict"] == "healthy"
    project.run("verify")


def test_a_line_that_only_a_terminal_runs_leaves_the_host_unproven(project, healthy):
    healthy.sh(in_bashrc('if [ -t 1 ]; then export CUDA_VISIBLE_DEVICES=""; fi'))
    assert "sets CUDA_VISIBLE_DEVICES depends on a terminal" in notes(doctor(project, expect=3))


@pytest.mark.real
def test_a_login_that_stops_is_the_only_broken_link(project, healthy):
    healthy.sh(in_bashrc("exec sh"))
    project.inventory("box", **HEALTHY_SETTINGS)
    links = doctor(project, host="inventory.yaml")["links"]
    assert [link["name"] for link in links if link["status"] == "broken"] == ["shell (lab)"]


@pytest.mark.real
@pytest.mark.parametrize(
    ("lines", "command"),
    [
        ("export DB_PASS=Zebra9Quartz", ["run", "--", "bash", "-ic", "echo got $DB_PASS"]),
        ("export DB_PASS=Zebra9Quartz\necho got $DB_PASS; exec sh", ["verify"]),
        ("export DB_PASS= 9Zebra9Quartz", ["verify"]),
    ],
    ids=["in a shell of the command's own", "before the shell is replaced", "in the complaint about a space"],
)
def test_a_secret_is_masked_where_the_shell_never_gives_it_to_us(project, healthy, lines, command):
    healthy.sh(in_bashrc(lines))
    project.inventory("box", **HEALTHY_SETTINGS)
    result = project.run(*command, expect=None)
    assert "***" in project.logs()
    assert "Zebra9Quartz" not in result.out + result.err + project.logs()


def test_the_inventorys_checks_share_doctors_one_login(project, healthy):
    healthy.sh(in_bashrc("echo login >> /tmp/logins"))
    project.inventory("box", **HEALTHY_SETTINGS)
    try:
        assert doctor(project, host="inventory.yaml", expect=0)["verdict"] == "healthy"
        assert healthy.sh("cat /tmp/logins") == "login"
    finally:
        healthy.sh("rm /tmp/logins")


@pytest.mark.parametrize(
    ("line", "settings", "words"),
    [
        ("export PATH=/tmp/other:$PATH", {}, "nvcc and CUDA_HOME are 12.8 in lab's login shell"),
        ("conda() { [ $1 != --version ] && __conda_activate $@; }", {}, "conda is in lab's login shell"),
        ("true", {"shell_exports": {"HF_HOME": "/data"}}, "lab's shell"),
    ],
    ids=["its output", "its status", "its script"],
)
def test_a_check_that_fails_in_the_shared_login_is_broken_as_in_verify(project, healthy, line, settings, words):
    healthy.sh("mkdir -p /tmp/other && ln -sf /bin/true /tmp/other/nvcc")
    healthy.sh(in_bashrc(line))
    project.inventory("box", **HEALTHY_SETTINGS, **settings)
    assert words in project.run("verify", "--json", expect=1).host()["error"]
    assert doctor(project, host="inventory.yaml")["broken"]["name"] == words


def test_every_toolkit_is_listed_wherever_it_is(project, healthy):
    only_ubuntus_old_nvcc(healthy, project)
    try:
        found = doctor(project, expect=0)
    finally:
        healthy.root("rm /usr/bin/nvcc; mv /root/cuda* /usr/local")
    said = " ".join(link["evidence"] for link in found["links"] if link["status"] == "note")
    assert found["cuda"]["toolkit in /usr"] == "10.1"
    assert "CUDA 10.1, which cannot compile for RTX 3090" in said
    assert "/usr/bin/nvcc is CUDA 10.1, so it cannot build extensions for torch's CUDA 12.8" in said


def test_doctor_verify_and_apply_give_one_answer_for_the_stub(project, healthy):
    stub_libcuda(in_bashrc(f"export LD_LIBRARY_PATH={STUBS}"))(healthy, project)
    project.inventory("box", **HEALTHY_SETTINGS)
    link = doctor(project)["broken"]
    assert f"{STUBS}/libcuda.so.1 is loaded, a stub" in link["evidence"]
    for command in ("verify", "apply"):
        error = project.run(command, "--json", expect=1).host()["error"]
        assert error.endswith(f"first broken link: shell (lab): {link['evidence']}\nhint: {link['remedy']}")


@pytest.mark.real
def test_two_faults_at_once_are_both_named(project, healthy):
    healthy.sh("mkdir code && echo 'import gone' > code/torchvision.py && echo 'import gone' > torchaudio.py")
    healthy.sh(in_bashrc("export PYTHONPATH=~/code"))
    try:
        evidence = doctor(project)["broken"]["evidence"]
    finally:
        healthy.sh("rm -r code torchaudio.py")
    assert "PYTHONPATH=/home/lab/code (set in /home/lab/.bashrc:" in evidence and "working folder" in evidence


def test_a_users_own_check_that_fails_gets_no_advice_and_fails_doctor_too(project, healthy):
    project.role([{"name": "scratch is mounted", "check": {"argv": ["mountpoint", "/scratch"]}}])
    project.inventory("box", **HEALTHY_SETTINGS, extra_roles=["mine"])
    error = project.run("verify", "--json", expect=1).host()["error"]
    assert "scratch is mounted" in error and "hint" not in error
    link = doctor(project, host="inventory.yaml")["broken"]
    assert (link["name"], link["remedy"]) == ("scratch is mounted", "")


@pytest.mark.real
def test_on_the_host_itself_doctor_starts_from_the_terminal(project, healthy, wheel):
    healthy.sandbox.publish(f"https://files.test/{wheel.name}", wheel.read_bytes())
    healthy.sh(f"{WORK}/bin/python -m venv /tmp/tool && /tmp/tool/bin/pip install -q https://files.test/{wheel.name}")
    command = "/tmp/tool/bin/provision doctor --local --json"
    hidden = "export CUDA_VISIBLE_DEVICES=7"
    [found] = json.loads(healthy.sh(f"{hidden}; {command}; true"))["hosts"].values()
    assert "CUDA_VISIBLE_DEVICES=7 (set in this terminal)" in found["broken"]["evidence"]
    assert found["broken"]["remedy"] == advice.UNSET.format(name="CUDA_VISIBLE_DEVICES")
    healthy.sh(f"{hidden}; {found['broken']['remedy'].split('`')[1]}; {command}")

    # A line that only a terminal runs is tried from one.
    healthy.sh(in_bashrc(f"[ -t 1 ] && {hidden}"))
    assert [link["remedy"] for link in doctor(project, expect=3)["links"] if link["remedy"]] == [
        advice.TRY_IN_A_TERMINAL
    ]
    in_a_terminal = shlex.quote(f"bash -ic '{command} > /tmp/found.json'")
    [found] = json.loads(healthy.sh(f"script -qc {in_a_terminal} /dev/null >&2; cat /tmp/found.json"))["hosts"].values()
    assert "CUDA_VISIBLE_DEVICES=7" in found["broken"]["evidence"]
    healthy.sh("sed -i '$d' .bashrc")

    # What only the terminal has does not pass for the login's.
    inventory = {"all": {"hosts": {"box": None}, "vars": {**HEALTHY_SETTINGS, "shell_exports": {"HF_HOME": "/data"}}}}
    healthy.sh(f"echo {shlex.quote(json.dumps(inventory))} > /tmp/inventory.yaml")
    [found] = json.loads(healthy.sh(f"HF_HOME=/data {command} /tmp/inventory.yaml; true"))["hosts"].values()
    assert found["broken"]["evidence"] == "HF_HOME is not set"


@pytest.mark.real
def test_a_framework_is_found_in_a_virtualenvs_lib64(project, healthy):
    healthy.sh(a_virtualenv("cd v && rm lib64 && mv lib lib64"))
    try:
        found = doctor(project, "--env", "~/v", expect=None)
    finally:
        healthy.sh("rm -r v")
    assert found["cuda"]["torch 2.7.1+cu128 in ~/v"] == "12.8"


def test_with_no_temporary_folder_nothing_else_is_written_to_or_removed(project, healthy):
    logging_rm = '#!/bin/sh\necho "$*" >> /tmp/removed\n'
    healthy.root(f"printf {shlex.quote(logging_rm)} > /usr/local/bin/rm && chmod +x /usr/local/bin/rm")
    healthy.sh(in_bashrc("export TMPDIR=/scratch/gone"))
    project.inventory("box", **HEALTHY_SETTINGS)
    try:
        assert "TMPDIR is /scratch/gone, which does not exist" in notes(doctor(project, expect=0))
        healthy.root("ln -s /bin/false /usr/local/bin/mktemp")
        assert "nvcc 12.8 compiles" in project.run("verify", expect=1).err
        assert not healthy.has("/tmp/removed")
    finally:
        healthy.root("/bin/rm -f /usr/local/bin/rm /usr/local/bin/mktemp")


def test_a_secret_of_the_shell_is_masked_where_a_program_prints_it(project, healthy):
    healthy.sh("mkdir -p 'Jane Doe' && echo 'import os; raise OSError(os.environ[\"DB_PASS\"])' > 'Jane Doe/torch.py'")
    healthy.sh(in_bashrc('export DB_PASS=Zebra9Quartz PYTHONPATH="$HOME/Jane Doe"'))
    result = project.run("doctor", "-v", "--report", "report.json", inventory="box", expect=1)
    report = (project.folder / "report.json").read_text()
    assert "PYTHONPATH=/home/lab/Jane Doe (set in /home/lab/.bashrc:" in " ".join(result.out.split())
    assert "Zebra9Quartz" not in result.out + result.err + report + project.logs()
    assert "Doe" not in report


def test_verify_and_run_mask_the_secrets_of_a_shell_and_of_its_env(project, healthy):
    healthy.sh("sed -i '1i export DB_PASS=Zebra9Quartz' .bashrc")
    healthy.sh("conda env config vars set -n work WANDB_API_KEY=Otter7Basalt")
    prints_them = {"argv": ["sh", "-c", "echo got $DB_PASS and $WANDB_API_KEY; false"], "shell": "interactive"}
    project.role([{"name": "my check", "check": {**prints_them, "conda_env": "work"}}])
    project.inventory("box", roles=["mine"])
    verified = project.run("verify", "--json", expect=1)
    assert verified.host()["error"].endswith("exit status 1: got *** and ***")
    ran = project.run("run", "--json", "--", "echo got $DB_PASS")
    assert ran.host()["stdout"] == "got ***\n"
    everything = verified.out + verified.err + ran.err + project.logs()
    assert "Zebra9Quartz" not in everything and "Otter7Basalt" not in everything


@pytest.mark.real
def test_a_virtualenv_with_a_space_in_its_path_gets_no_alarm(project, healthy):
    healthy.sh(
        f"{WORK}/bin/python -m venv ~/'my proj' && cp -r {SITE}/torch* {SITE}/nvidia* 'my proj'/lib/*/site-packages"
    )
    try:
        assert doctor(project, "--env", "~/my proj", expect=0)["verdict"] == "healthy"
    finally:
        healthy.sh("rm -r 'my proj'")
