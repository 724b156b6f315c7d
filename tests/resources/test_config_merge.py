"""The `config_merge` task."""


def test_settings_are_merged_and_what_they_replace_stays_as_a_comment(lab, snapshot):
    lab.box.write("/etc/tool.yaml", "# mine\nchannels:\n- own\nlevel: 1\n")
    lab.box.write("/etc/tool.ini", "[main]\nlevel = 1\nname = x\n")
    lab.role(
        [
            {"config_merge": {"path": "/etc/tool.yaml", "format": "yaml", "values": {"channels": ["b"], "level": 2}}},
            {"config_merge": {"path": "/etc/tool.ini", "format": "ini", "values": {"main": {"level": 2}}}},
            {"config_merge": {"path": "/etc/empty.yaml", "format": "yaml", "values": {}}},
        ]
    )
    assert lab.plan() == snapshot
    lab.converge()
    assert not lab.box.has("/etc/empty.yaml")


def test_pips_settings_become_private_when_they_get_a_password(lab):
    lab.box.write("/etc/pip.conf", "")
    values = {"global": {"index-url": "https://me:secret@files.test/simple"}}
    lab.role([{"config_merge": {"path": "/etc/pip.conf", "format": "ini", "values": values}}])
    lab.converge()
    assert lab.box.mode("/etc/pip.conf") == 0o600


def test_the_conda_role_puts_a_channels_login_in_netrc_and_takes_it_out_again(lab):
    def set_channel(url):
        task = {"path": "/home/lab/.condarc", "format": "yaml", "values": {"channels": [url]}}
        lab.role([{"config_merge": task}], name="conda")
        lab.converge()

    theirs = "machine other.test login a password b\n"
    lab.box.write("/home/lab/.netrc", theirs)
    lab.variables(roles=["conda"], conda="unmanaged")
    set_channel("https://me:secret@files.test/channel")
    assert lab.box.read("/home/lab/.condarc") == "channels:\n- https://files.test/channel\n"
    assert "secret" in lab.box.read("/home/lab/.netrc")
    assert lab.box.mode("/home/lab/.netrc") == 0o600
    set_channel("conda-forge")
    assert lab.box.read("/home/lab/.netrc") == theirs


def test_a_file_that_is_not_yaml(lab, snapshot):
    lab.box.write("/etc/tool.yaml", "- a list\n")
    lab.role([{"config_merge": {"path": "/etc/tool.yaml", "format": "yaml", "values": {"level": 2}}}])
    assert lab.error() == snapshot


def test_ini_values_that_are_not_in_sections(lab, snapshot):
    lab.role([{"config_merge": {"path": "/etc/tool.ini", "format": "ini", "values": {"level": 2}}}])
    assert lab.error(expect=2) == snapshot
