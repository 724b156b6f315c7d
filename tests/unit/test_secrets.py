"""The one filter that all output passes through."""

import base64
import json
import random
import shlex
import string
import subprocess
from urllib.parse import quote

import pytest

from provision.model import secrets
from provision.model.secret_names import is_secret_name
from provision.transport.shell_secrets import PRINT_VARIABLES, remember_secrets_of_exports, take_out_variables


@pytest.fixture(autouse=True)
def nothing_is_known(monkeypatch):
    monkeypatch.setattr(secrets, "_known", secrets._KnownSecrets())


@pytest.mark.parametrize(
    "name",
    [
        *("ansible_become_pass", "db_password", "PGPASSWORD", "wandb_api_key", "HF_TOKEN", "githubToken"),
        *("aws_secret_access_key", "vault_mirror", "X-Api-Key", "Authorization", "license_key", "password2"),
        *("db_pwd", "github_pat", "slack_webhook", "SLACK_WEBHOOK_URL"),
    ],
)
def test_names_of_secrets(name):
    assert is_secret_name(name)


@pytest.mark.parametrize(
    "name",
    [
        *("key", "keyring", "tokenizer", "tiktoken", "bypass", "gpu_passthrough", "ssh_public_key", "gpg_key"),
        *("ansible_ssh_private_key_file", "token_url", "PasswordAuthentication", "PASS_MAX_DAYS", "PWD"),
    ],
)
def test_names_of_other_things(name):
    assert not is_secret_name(name)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("+export HF_TOKEN=hf_abc", "+export HF_TOKEN=***"),
        ("docker run --env=WANDB_API_KEY='a b' image", "docker run --env=WANDB_API_KEY=*** image"),
        (" password = hunter2", " password = ***"),
        ("-  db_password: hunter2  # old", "-  db_password: ***  # old"),
        ('{"user": "me", "token": "a b"}', '{"user": "me", "token": ***}'),
        ("+ envs: {x: {variables: {HF_TOKEN: abc}}}", "+ envs: {x: {variables: {HF_TOKEN: ***}}}"),
        ("{token: abc, password: a}b,c, user: me}", "{token: ***, password: ***, user: me}"),
        ("password: abc},", "password: ***"),
        ("login --token abc --quiet", "login --token *** --quiet"),
        ("curl -H 'Authorization: Bearer abc' x", "curl -H 'Authorization: Bearer ***' x"),
        ("curl -H 'X-Api-Key: abc' -H 'Accept: x/y'", "curl -H 'X-Api-Key: ***' -H 'Accept: x/y'"),
        ('wget --header="PRIVATE-TOKEN: abc" x', 'wget --header="PRIVATE-TOKEN: ***" x'),
        ("curl -s -u bob:hunter2 x", "curl -s -u bob:*** x"),
        ("mysql -u root -phunter2 db", "mysql -u root -p*** db"),
        ("sshpass -p hunter2 ssh -p 22 x", "sshpass -p *** ssh -p 22 x"),
        ("wandb login --relogin abc", "wandb login --relogin ***"),
        ("+machine x login y password hunter2", "+machine x login y password ***"),
        ("+  login y\n+  password hunter2", "+  login y\n+  password ***"),
        ("//s/a /a cifs username=lab/bob%hunter2,uid=1 0 0", "//s/a /a cifs username=lab/bob%***,uid=1 0 0"),
        ("curlftpfs#bob:hun@ter2@ftp.lab /a fuse", "curlftpfs#bob:***@ftp.lab /a fuse"),
        ("credentials=/root/cred,password=hunter2 0 0", "credentials=/root/cred,password=*** 0 0"),
        ("credentials=hunter2", "credentials=***"),
        ("https://me:hunter2@host/", "https://***@host/"),
    ],
)
def test_a_secret_that_nobody_declared_is_known_by_its_name(text, shown):
    assert secrets.mask(text) == shown


@pytest.mark.parametrize(
    ("start", "length"),
    [("hf_", 34), ("sk-", 48), ("sk-ant-api03-", 95), ("ghp_", 36), ("glpat-", 20), ("xoxb-12-34-", 24), ("AKIA", 16)],
)
def test_a_well_known_token_is_known_by_its_shape(start, length):
    chance = random.Random(start)
    alphabet = string.ascii_letters + string.digits
    if start in ("sk-ant-api03-", "glpat-"):
        alphabet += "-_"
    for _ in range(100):
        token = start + "".join(chance.choices(alphabet, k=length))
        assert secrets.mask(f"+  MINE: {token}  # {token}.") == "+  MINE: ***  # ***."


def test_the_path_of_a_webhook_is_masked():
    assert secrets.mask("curl https://hooks.slack.com/services/T1/B2/abc") == "curl https://hooks.slack.com/***"


@pytest.mark.parametrize(
    "text",
    [
        "tiktoken==0.5 token=1.2.* max_tokens=4096 use_token: true",
        "hf_hub_enable_hf_transfer sk-learn-experiments-2024 hf_Llama-3-8B-Instruct disk-0123456789abcdef01234567",
        "sudo password: ",
        "//s/a /a cifs credentials=/root/.smbcred,uid=1000 0 0",
        "sshfs#bob@files:/data /a fuse; https://host/?user=bob%40lab",
        "docker run -u 1000:1000 -p 80:80 image; mysql -p db; wandb login $KEY",
        "token: the host did not take it",
        "export HF_TOKEN=$FROM_ELSEWHERE",
        "pass -K or set ansible_become_password",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert secrets.mask(text) == text


def test_secrets_are_found_at_any_depth_and_their_neighbours_are_not():
    accounts = [{"name": "alice", "password": 4711}]
    secrets.remember_secrets_in({"accounts": accounts, "credentials": {"user": "robot", "prod": "s3cret"}})
    secrets.remember_secrets_in({"mirror": "https://me:p%40ssw0rd@host", "max_tokens": 4096})
    assert secrets.mask("alice 4711 robot s3cret p@ssw0rd 4096") == "alice *** robot *** *** 4096"


def test_a_short_password_is_masked_only_as_a_word():
    secrets.remember("lab")
    assert secrets.mask("echo lab | mysql -plab; available") == "echo *** | mysql -p***; available"


def test_a_known_secret_survives_no_quoting_or_shortening():
    chance = random.Random(1)
    for _ in range(200):
        awkward = "".join(chance.choices("abcXYZ019'\"\\$ /:@é", k=chance.randint(4, 20)))
        secret = f"Marked{chance.getrandbits(32):08x}{awkward}End"
        secrets.remember(secret)
        for text in (secret, shlex.quote(secret), json.dumps(secret), repr(secret), quote(secret, safe="")):
            assert secrets.mask(f"say {text} now") in ("say *** now", "say '***' now", 'say "***" now')
        assert secrets.mask(f"cut {secret[:13]}") == "cut ***"
        encoded = base64.b64encode(secret.encode()).decode()
        assert secrets.mask(encoded).rstrip("=") == "***"


@pytest.mark.parametrize(
    ("name", "value", "is_masked"),
    [
        ("DB_PASS", "Zebra9Quartz", True),
        ("DB_PASS", "0123", True),
        ("DEPLOY_KEY", "first=line of it\nsecond line", True),
        ("AWS_SECRET_ACCESS_KEY", "/Qx7/b2Lw9Tz4Vr8", True),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/home/alexander/key.json", False),
        ("OLDPWD", "/Data", False),
        ("MAX_TOKENS", "4096", False),
        ("EDITOR", "emacs", False),
    ],
)
def test_the_secrets_of_a_shell_are_learnt_and_leave_no_trace_in_its_output(name, value, is_masked):
    script = f"printf before; {PRINT_VARIABLES}; printf between; {PRINT_VARIABLES}; printf after"
    done = subprocess.run(["/bin/bash", "--norc", "-c", script], env={name: value}, capture_output=True, text=True)
    result = take_out_variables({"status": done.returncode, "stdout": done.stdout, "stderr": done.stderr})
    assert result == {"status": 0, "stdout": "beforebetweenafter", "stderr": ""}
    assert secrets.mask(f"got {value} here") == f"got {'***' if is_masked else value} here"


@pytest.mark.parametrize(
    ("line", "word", "is_masked"),
    [
        ("export DB_PASS=Lemur4Granite # the lab's", "Lemur4Granite", True),
        ("export EDITOR=vi API_KEY='Heron 2 Slate'", "Heron 2 Slate", True),
        ("export WANDB_API_KEY= 0123abcdef", "0123abcdef", True),
        ("export HTTP_PROXY=alice:Ibis5Marble@127.0.0.1:9", "Ibis5Marble", True),
        ("export HF_TOKEN= PAGER=less", "PAGER=less", False),
        ("export HF_TOKEN= # unset", "unset", False),
        ('export HF_TOKEN="$(cat token)"', "$(cat token)", False),
        ('export DB_PASS="unfinished', "unfinished", False),
    ],
)
def test_a_secret_is_learnt_from_the_line_that_exports_it(line, word, is_masked):
    remember_secrets_of_exports([line])
    assert secrets.mask(f"got {word} here") == f"got {'***' if is_masked else word} here"
