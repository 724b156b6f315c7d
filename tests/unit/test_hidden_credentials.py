"""The commands that pip and conda are given in the place of ones with passwords and tokens. None is run here."""

import base64

import pytest

from provision.downloads.credentials import hiding_credentials
from provision.downloads.network import Network
from provision.downloads.routes import routes_for
from provision.downloads.session import Session
from provision.model.facts import Facts
from provision.model.settings import MirrorSpec

SECRET = "s3cret-0123456789abcdef"
GATEWAY = {"https_proxy": "http://gateway.test"}
PIP = ["/envs/work/bin/python", "-m", "pip", "install"]


class RecordingAgent:
    """Stands for a host whose tools have no config files."""

    def __init__(self):
        self.calls = []

    def ask(self, call, on_event=None):
        self.calls.append(call)
        return {"private_folder": "/private", "find": [], "run": {"stdout": ""}}.get(call.op)

    def ask_all(self, calls):
        return [self.ask(call) for call in calls]

    def arguments_of(self, operation):
        return [call.args for call in self.calls if call.op == operation]

    def private_file(self, path):
        (written,) = [arguments for arguments in self.arguments_of("write") if arguments["path"] == path]
        assert written["attributes"] == {"mode": 0o600}
        return base64.b64decode(written["content"]).decode()


@pytest.fixture
def session():
    routes = routes_for(MirrorSpec(), "x86_64", [], [])
    network = Network(MirrorSpec(), Facts(), routes)
    network.known_sites.add(["https://index.test/simple"])
    return Session("box", RecordingAgent(), lambda event: None, "ann", network=network)


def hidden(session, tool, command, variables):
    with hiding_credentials(session, tool, command, variables) as (command, variables):
        assert SECRET not in " ".join(command)
        return command, variables


def test_a_command_without_credentials_is_left_alone(session):
    assert hidden(session, "pip", [*PIP, "six"], GATEWAY) == ([*PIP, "six"], GATEWAY)
    assert session.agent.arguments_of("private_folder") == []


def test_the_gateway_gets_the_login_of_a_site_that_it_intercepts(session):
    index = f"https://me:{SECRET}@index.test/simple"
    assert hidden(session, "pip", [*PIP, "-i", index], GATEWAY) == ([*PIP, "-i", "https://index.test/simple"], GATEWAY)
    (added,) = session.agent.arguments_of("add_credentials")
    assert added["secrets"]["https://index.test/simple"] == index


@pytest.mark.parametrize(("site", "variables"), [("other.test", GATEWAY), ("index.test", {})])
def test_any_other_login_goes_in_a_netrc(session, site, variables):
    _, variables = hidden(session, "pip", [*PIP, "-i", f"https://me:{SECRET}@{site}/simple"], variables)
    assert session.agent.private_file(variables["NETRC"]) == f"machine {site} login me password {SECRET}\n"


def test_a_token_for_pip_goes_in_a_requirements_file_with_its_option(session):
    links = f"https://other.test/wheels?token={SECRET}"
    command, _ = hidden(session, "pip", [*PIP, "-f", links, "six"], {})
    assert command == [*PIP, "six", "-r", "/private/requirements.txt"]
    assert session.agent.private_file(command[-1]) == f"-f {links}\n"


def test_a_token_for_conda_goes_where_anaconda_login_puts_it(session):
    command, variables = hidden(session, "conda", ["conda", "-c", f"https://other.test/t/{SECRET}/lab"], {})
    assert command == ["conda", "-c", "https://other.test/lab"]
    path = variables["BINSTAR_CONFIG_DIR"] + "/data/https%3A%2F%2Fother.test%2Flab.token"
    assert session.agent.private_file(path) == SECRET


def test_a_repositorys_login_goes_in_a_credential_store(session):
    _, variables = hidden(session, "pip", [*PIP, f"git+https://me:{SECRET}@git.test/paper.git@v1"], GATEWAY)
    setting = "'credential.https://git.test/paper.git.helper=store --file=/private/git-2'"
    assert setting in variables["GIT_CONFIG_PARAMETERS"]
    assert session.agent.private_file("/private/git-2") == f"https://me:{SECRET}@git.test\n"


def test_a_proxy_with_a_login_goes_in_the_environment(session):
    proxy = f"http://me:{SECRET}@proxy.test"
    command, variables = hidden(session, "pip", [*PIP, f"--proxy={proxy}"], {})
    assert command == [*PIP, "--proxy", ""]
    assert variables == {"http_proxy": proxy, "https_proxy": proxy}


def test_the_files_and_pips_records_are_cleaned_up_after_a_failure_too(session):
    command = [*PIP, f"https://me:{SECRET}@other.test/a.whl"]
    with pytest.raises(RuntimeError), hiding_credentials(session, "pip", command, {}):
        raise RuntimeError
    assert session.agent.arguments_of("remove") == [{"path": "/private"}]
    assert session.agent.arguments_of("clean_pip_records") == [{"prefix": "/envs/work"}]
