"""The `blockinfile` task."""

BEGIN = "# BEGIN ANSIBLE MANAGED BLOCK\n"
END = "# END ANSIBLE MANAGED BLOCK\n"


def test_a_block_is_added_replaced_and_removed(lab, snapshot):
    lab.box.write("/etc/added", "first\nlast\n")
    for path in ("/etc/replaced", "/etc/removed"):
        lab.box.write(path, f"first\n{BEGIN}old\n{END}last\n")
    lab.role(
        [
            {"blockinfile": {"path": "/etc/added", "block": "a\nb\n", "insertafter": "^first"}},
            {"blockinfile": {"path": "/etc/replaced", "block": "a\nb"}},
            {"blockinfile": {"path": "/etc/removed", "block": ""}},
        ]
    )
    assert lab.plan() == snapshot
    lab.converge()
    assert lab.box.read("/etc/added") == lab.box.read("/etc/replaced") == f"first\n{BEGIN}a\nb\n{END}last\n"
    assert lab.box.read("/etc/removed") == "first\nlast\n"


def test_a_block_that_has_lost_its_closing_marker_is_not_guessed_at(lab, snapshot):
    lab.box.write("/etc/conf", f"{BEGIN}ours\ntheirs\n")
    lab.role([{"blockinfile": {"path": "/etc/conf", "block": "new"}}])
    assert lab.error() == snapshot
