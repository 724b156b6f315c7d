"""The `conda_records` task."""


def test_a_password_is_taken_out_of_the_records_that_others_can_read(lab, snapshot):
    text = "# cmd: conda create -c https://me:secret@files.test/channel\n"
    lab.box.write("/opt/conda/envs/open/conda-meta/history", text)
    lab.box.write("/opt/conda/envs/private/conda-meta/history", text, mode=0o600)
    lab.role([{"conda_records": {"prefix": "/opt/conda"}}])
    assert lab.plan("-v") == snapshot
    lab.converge()
    assert lab.box.read("/opt/conda/envs/open/conda-meta/history") == text.replace("me:secret@", "")
    assert lab.box.read("/opt/conda/envs/private/conda-meta/history") == text
