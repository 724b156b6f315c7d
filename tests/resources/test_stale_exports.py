"""The `stale_exports` task. More kinds of line are tested in tests/unit/test_edits.py."""

PROFILE = """\
export PATH=/usr/local/cuda-11.8/bin:$PATH
export CUDA_HOME=/usr/local/cuda-12.8
use_old() {
    export CUDA_HOME=/usr/local/cuda-11.8
}
"""


def test_only_exports_of_another_toolkit_that_run_at_start_up_are_disabled(lab, snapshot):
    lab.box.write("/etc/profile", PROFILE)
    lab.role([{"stale_exports": {"path": path, "toolkit": "12.8"}} for path in ("/etc/profile", "/etc/missing")])
    assert lab.plan() == snapshot
    assert lab.converge().summaries() == ["/etc/profile"]
