"""What lookups do in each command. tests/unit/test_templates_like_ansible.py compares their values with Ansible's."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from provision.inventory.templating.lookups import run_lookup
from provision.inventory.templating.scope import Scope
from provision.inventory.yaml_file import parse_yaml
from provision.model.errors import Place


def writes(lab, content, **keywords):
    lab.role([{"copy": {"content": content, "dest": "/etc/out{{ item | default('') }}"}, **keywords}])


def test_a_file_is_looked_for_in_the_role_and_then_beside_the_inventory(lab):
    lab.write("roles/mine/files/key.pub", "the role's\n")
    lab.write("key.pub", "shadowed\n")
    lab.write("other.pub", "the lab's\n")
    writes(lab, "{{ lookup('file', 'key.pub', 'other.pub') }}")
    lab.converge()
    assert lab.box.read("/etc/out") == "the role's,the lab's"


def test_a_command_runs_only_when_applying_and_only_once(lab):
    writes(lab, "{{ lookup('pipe', 'echo ran >> runs; echo hello') }}")
    lab.run("validate")
    assert "a command on the controller" in lab.plan()
    assert not (lab.folder / "runs").exists()
    lab.apply()
    assert lab.box.read("/etc/out") == "hello"
    assert (lab.folder / "runs").read_text() == "ran\n"


def test_a_command_may_give_what_it_takes_to_log_in(lab):
    writes(lab, "x")
    lab.variables(ansible_port="{{ lookup('pipe', 'touch ran; echo 22') }}")
    lab.run("validate")
    assert not (lab.folder / "ran").exists()
    lab.plan()
    assert (lab.folder / "ran").exists()


def test_a_password_is_made_by_apply_and_kept_in_private(lab):
    writes(lab, "{{ lookup('password', 'secrets/db length=30') }}")
    lab.run("validate")
    assert "a new password" in lab.plan()
    assert not (lab.folder / "secrets").exists()
    result = lab.converge("-v", "--diff")
    [kept] = (lab.folder / "secrets").iterdir()
    password = kept.read_text().strip()
    assert (len(password), kept.stat().st_mode & 0o777) == (30, 0o600)
    assert lab.box.read("/etc/out") == password
    assert password not in result.out + result.err + lab.logs()


def test_each_host_and_item_gets_its_own_random_password(lab):
    lab.add_host("other")
    lab.variables(fresh="{{ lookup('password', '/dev/null') }}")
    writes(lab, "{{ fresh }}", loop=[1, 2])
    lab.apply()
    assert len({host.read(f"/etc/out{item}") for host in lab.hosts.values() for item in (1, 2)}) == 4


def test_a_random_string_has_the_characters_that_are_asked_for(lab):
    writes(lab, "{{ lookup('random_string', length=9, min_numeric=4, numbers=false, special=false) }}")
    lab.apply()
    text = lab.box.read("/etc/out")
    assert (sum(map(str.isdigit, text)), sum(map(str.isalpha, text))) == (4, 5)


def test_a_saved_plan_can_promise_a_hash_with_a_random_salt(lab):
    writes(lab, "{{ 'word' | password_hash('sha512', rounds=1000) }}")
    lab.plan("--out", "saved.plan")
    lab.apply(inventory="saved.plan")
    first = lab.box.read("/etc/out")
    lab.apply()
    assert first.startswith("$6$rounds=1000$")
    assert lab.box.read("/etc/out") != first


@pytest.fixture
def site():
    """A web server with one page. Its `requests` has the paths that were asked for."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            self.send_response(200 if self.path == "/keys" else 404)
            self.end_headers()
            self.wfile.write(b"one\ntwo\n")

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_an_address_is_fetched_once_in_a_run_and_not_by_validate(lab, site):
    lab.add_host("other")
    lab.variables()
    writes(lab, f"{{{{ lookup('url', 'http://127.0.0.1:{site.server_port}/keys', use_proxy=false) }}}}")
    lab.run("validate")
    assert site.requests == []
    lab.apply()
    assert (lab.box.read("/etc/out"), site.requests) == ("one,two", ["/keys"])
    writes(lab, f"{{{{ lookup('url', 'http://127.0.0.1:{site.server_port}/gone', use_proxy=false) }}}}")
    assert "/gone: Not Found" in lab.error(expect=2)


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{{ 1 | shout }}", "the filter `shout` is your own plugin filter_plugins/mine.py"),
        ("{{ lookup('cmdb', 1) }}", "the lookup `cmdb` is your own plugin roles/mine/lookup_plugins/cmdb.py"),
        ("{{ lookup('file', 'x', strip=true) }}", "the `file` lookup has no option `strip`"),
        ("{{ lookup('file', 'key.pub') }}", "put it at roles/mine/files/key.pub"),
        ("{{ range(99) | product(repeat=9) }}", "past the limit"),
        ("{{ q('sequence', 'count=999999999') }}", "past the limit"),
    ],
)
def test_what_cannot_be_done_is_named(lab, refusal, template, words):
    lab.write("filter_plugins/mine.py", "class FilterModule:\n    def filters(self):\n        return {'shout': str}\n")
    lab.write("roles/mine/lookup_plugins/cmdb.py", "")
    writes(lab, template)
    assert words in refusal("roles/mine/tasks/main.yaml:2")


def items_of(lab, name, terms, **options):
    scope = Scope({"ansible_search_path": [str(lab.folder)], "system": "Ubuntu"})
    return run_lookup(scope, name, parse_yaml(terms, "tasks"), Place("tasks", 1), **options)


def test_first_found_passes_over_names_that_are_undefined(lab):
    wanted = lab.write("vars/Ubuntu.yml", "")
    for terms in ("['{{ nope }}.yml', '{{ system }}.yml']", "{files: ['{{ nope }}', 'Ubuntu.yml']}"):
        assert items_of(lab, "first_found", terms, subfolder="vars") == [str(wanted)]


def test_a_file_tree_lists_a_folder_before_its_contents(lab):
    source = lab.write("files/tree/etc/motd", "hello")
    source.chmod(0o640)
    (lab.folder / "files/tree/link").symlink_to("etc")
    entries = items_of(lab, "community.general.filetree", "tree/")
    assert [(entry["path"], entry["state"], entry.get("src")) for entry in entries] == [
        ("etc", "directory", None),
        ("link", "link", "etc"),
        ("etc/motd", "file", str(source)),
    ]
    assert entries[-1]["mode"] == "0640"


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("[{'a': 1}, {'a': 2}] | community.general.json_query('[?a > `1`].a')", [2]),
        ("['2.10', '2.9', '2.1'] | community.general.version_sort", ["2.1", "2.9", "2.10"]),
        ("[{'k': 2}, {'k': 1}] | lists_mergeby([{'k': 1, 'b': 3}], 'k')", [{"k": 1, "b": 3}, {"k": 2}]),
        ("['10.0.0.1', 'gpu1', '::1', '10.0.0.0/8'] | ansible.utils.ipv4", ["10.0.0.1", "10.0.0.0/8"]),
        ("['10.1.2.3/255.255.0.0' | ipaddr('subnet'), '10.1.2.3/24' | ipaddr('address')]", ["10.1.0.0/16", "10.1.2.3"]),
        ("['10.0.0.0/24' | ipaddr(5), 'x' | ipaddr, '::1' | ipwrap]", ["10.0.0.5/24", False, "[::1]"]),
        ("['10.0.0.9', '10.0.1.9'] | ansible.netcommon.ipaddr('10.0.0.0/24')", ["10.0.0.9"]),
        ("q('flattened', [1, [2, [3]]], 4)", [1, 2, 3, 4]),
    ],
)
def test_filters_of_collections(expression, value):
    assert Scope({}).resolve(parse_yaml(f'"{{{{ {expression} }}}}"', "case")) == value


def test_hosts_are_looked_up_by_pattern(lab):
    lab.add_host("other")
    lab.variables()
    writes(lab, "{{ lookup('inventory_hostnames', 'all:!box') }}")
    lab.apply()
    assert lab.box.read("/etc/out") == "other"
