"""The `no_runfile` task."""

UNINSTALLER = "/usr/bin/nvidia-uninstall"


def test_the_uninstaller_runs_only_with_consent(lab, snapshot):
    lab.box.write(UNINSTALLER, "")
    lab.box.programs[UNINSTALLER] = lambda command: lab.box.disk.path(UNINSTALLER).unlink()
    lab.role([{"no_runfile": None}])
    assert lab.plan() == snapshot
    lab.apply(expect=3)
    assert lab.box.jobs == []
    lab.converge("--yes")
    assert lab.box.jobs == [f"{UNINSTALLER} --silent"]
