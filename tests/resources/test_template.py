"""The `template` task."""


def test_a_template_is_rendered_into_a_folder_under_its_own_name(lab, snapshot):
    lab.write("roles/mine/templates/motd", "Welcome to {{ inventory_hostname }}\n").chmod(0o664)
    lab.role([{"template": {"src": "motd", "dest": "/etc", "mode": "preserve"}}])
    assert lab.plan() == snapshot
    lab.converge()
    assert lab.box.read("/etc/motd") == "Welcome to box\n"
    assert lab.box.mode("/etc/motd") == 0o664


def test_a_missing_template(lab, snapshot):
    lab.role([{"template": {"src": "motd", "dest": "/etc/motd"}}])
    assert lab.error(expect=2) == snapshot
