"""The file, git, cron and pip tasks, and modules that run through ansible-core, against the real ansible-playbook."""

import difflib
import io
import shutil
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.project import BIN
from tests.real_ansible import collections_folder, run_playbook

BEFORE = r"""
python3 -m venv /tmp/v && /tmp/v/bin/pip install -q -t /usr/local/lib/python3.11/dist-packages packaging wheel
apt-get -qq update && apt-get -qqy install git cron > /dev/null
mkdir -p /srv/twin/original/sub /srv/twin/merged /srv/twin/copied /srv/twin/package && cd /srv/twin
printf 'a old\n# from\nb old\nc old\n# to\nd old\n' > hosts && printf 'caf\351\n' > latin
echo six==1.16.0 > needs.txt
printf '[main]\n;port = 1\nport=2\n\n# about next\n[next]\nport = 3\n' > app.ini
echo run > original/run && chmod 750 original/run && echo deep > original/sub/deep && touch original/.hidden
ln -s run original/link && ln -s run merged/link && echo mine > merged/own && echo other > merged/run
echo 'from setuptools import setup; setup(name="own", version="1", py_modules=[])' > package/setup.py
printf '# by hand\n#Ansible: stale\n* * * * * /bin/false\n5 */2 * * * /bin/true > /dev/null\n' | crontab -u guest -
printf '#Ansible: last\n* * * * * root /bin/true\n' > /etc/cron.d/emptied

export GIT_AUTHOR_DATE='2024-03-01T12:00Z' GIT_COMMITTER_DATE='2024-03-01T12:00Z'
git config --global user.name Test && git config --global user.email test@files.test
git config --global protocol.file.allow always
git init -qb main /srv/part && git -C /srv/part commit -qm part --allow-empty
git init -qb main /srv/upstream && cd /srv/upstream
commit() { echo "$1" > version && git add . && git commit -qm "$1"; }
commit one && git tag -a v1 -m v1 && git clone -q file:///srv/upstream /srv/twin/git/behind
git submodule -q add /srv/part && commit two && git checkout -qb topic && commit three && git checkout -q main
"""
# The rest is the work of pip, of a script and of Ansible's own modules, which a rollback does not undo.
OWN_STATE = r"""
cd /srv/twin
list() {
    find . /etc/cron.d /home/lab/twin-* \( -name .git -o -name '*.egg-info' -o -name known_hosts* -o -name sized \
        -o -name assembled -o -name result-script \) -prune -o "$@" 2> /dev/null | sort
}
list -printf '%p %y %m %u %g %l\n' && list -type f -print | xargs -d '\n' sha256sum
list -name 'result-*' -print | xargs -r cat; crontab -l; crontab -lu guest; cat app.ini hosts
for checkout in git/*; do
    git -C $checkout status --short --branch | cut -d ' ' -f -2; git -C $checkout log --oneline
done
"""
REST_OF_STATE = r"""
cd /srv/twin; tail assembled known_hosts result-script /home/guest/twin-*
stat -c '%n %U %a %s' sized /home/guest/twin-*
/opt/twin/bin/pip list --local 2>&1; grep system /opt/twin/pyvenv.cfg
stat -c %a /opt/twin/lib/*/*/six.py; ls -d /tmp/twin-*; true
"""
# `unarchive` has no rollback, a new file's folder stays, and git keeps the files of a submodule that has gone.
LEFT_BY_ROLLBACK = "unpacked new git/behind/part"


def archive():
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as tar:
        for name in ("top/bin/tool", "top/bin/tool.o"):
            member = tarfile.TarInfo(name)
            member.uid, member.mtime = 4321, 1_700_000_000
            tar.addfile(member, io.BytesIO())
    return content.getvalue()


def assert_same(expected, actual):
    difference = "\n".join(difflib.unified_diff(expected.splitlines(), actual.splitlines(), n=0))
    assert not difference, difference


def test_a_role_leaves_the_same_files_and_results(project, new_host, sandbox):
    ours, theirs = (new_host(name, like="cpu-1") for name in ("ours", "theirs"))
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda host: host.root("set -e" + BEFORE), (ours, theirs)))
    sandbox.publish("https://files.test/twin.tar", archive())
    shutil.copytree(Path(__file__).parent / "files_role", project.folder / "roles/twin", symlinks=True)
    project.write("password", "opens the vault")
    secret = project.write("roles/twin/files/secret", "only for the host\n")
    project.write("ansible.cfg", f"[defaults]\nvault_password_file=password\ncollections_path={collections_folder()}\n")
    encrypt = [BIN / "ansible-vault", "encrypt", secret]
    subprocess.run(encrypt, cwd=project.folder, env=project.env, input=b"", capture_output=True, check=True)
    project.inventory("box", roles=["twin"], ansible_host="ours", ansible_become=True, every_run=True)
    project.write("playbook.yaml", [{"hosts": "all", "gather_facts": False, "roles": ["twin"]}])

    everything = OWN_STATE + REST_OF_STATE
    with ThreadPoolExecutor() as pool:
        ansible_run = pool.submit(run_playbook, project, "-e", "ansible_host=theirs")
        before, own_before = ours.root(everything), ours.root(OWN_STATE)
        plan = project.run("plan", "--diff").out
        assert "run the module greeting for /home/guest/twin-greeting" in plan
        assert_same(before, ours.root(everything))
        assert not (project.folder / "fetched-ours").exists()
        applied = project.apply("-v")
        ansible_run.result()
    assert_same(theirs.root(everything), ours.root(everything))
    for name in ("ours", "theirs"):
        assert (project.folder / f"fetched-{name}/box/srv/twin/original/sub/deep").read_text() == "deep\n"
    on_host = ours.root("journalctl; cat /var/lib/provision/jobs/* /var/lib/provision/runs/*/*.jsonl; true")
    for secret_text in ("hunter2-unseen", "only for the host", "sesame-42"):
        assert secret_text not in plan + applied.out + applied.err + project.logs() + on_host

    project.assert_converged("-e", "every_run=false")

    project.run("rollback", "--yes")
    ours.root("cd /srv/twin && rm -r " + LEFT_BY_ROLLBACK)
    assert_same(own_before, ours.root(OWN_STATE))
