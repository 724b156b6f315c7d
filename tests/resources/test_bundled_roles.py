"""What the bundled roles refuse before any task runs, and their order beside a lab's own."""


def test_a_named_driver_with_no_card_is_an_error(lab):
    lab.variables(driver=580, roles=["nouveau", "driver"])
    assert "gpu: none" in lab.apply(expect=2).err
    lab.assert_converged("-e", "gpu=none")


def test_root_makes_no_shared_env_from_a_plain_http_mirror(lab):
    envs = {"all": {"python": 3.11, "shared": True}}
    lab.variables(roles=["conda"], mirror={"conda": "http://files.test/anaconda"}, envs=envs)
    assert "https://" in lab.error(expect=2)


def test_extra_roles_run_once_after_the_others_and_before_the_checks(lab):
    for name in ("first", "extra"):
        lab.role([{"command": f"echo {name}"}], name)
    lab.role([{"check": {"argv": ["echo", "check"]}}], "verify")
    lab.variables(roles=["first", "verify"], extra_roles=["extra", "first"])
    assert len(lab.apply().checks("ok")) == 1
    echoed = [command.argv[1] for command in lab.box.commands if command.argv[0] == "echo"]
    assert echoed == ["first", "extra", "check"]
