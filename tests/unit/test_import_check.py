"""The check that an env's packages import, run on a made-up env."""

import json
import subprocess
import venv

import pytest

from tests.project import CHECKOUT


@pytest.fixture
def editable(tmp_path):
    """A project that installs only its script, which imports the code beside it."""
    venv.create(tmp_path / "env")
    (site,) = (tmp_path / "env").glob("lib/python*/site-packages")
    project = tmp_path / "paper"
    (project / "model").mkdir(parents=True)
    (project / "model/__init__.py").write_text("")
    (project / "run_paper.py").write_text("import model\n")
    (site / "run_paper.py").symlink_to(project / "run_paper.py")
    metadata = site / "paper-1.0.dist-info"
    metadata.mkdir()
    (metadata / "top_level.txt").write_text("run_paper\n")
    (metadata / "direct_url.json").write_text(json.dumps({"url": project.as_uri(), "dir_info": {"editable": True}}))
    return project


def check(project):
    env = project.with_name("env")
    command = [env / "bin/python", CHECKOUT / "roles/verify/files/import_check.py", "", "", "", env, "paper"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_an_editable_project_is_imported_as_from_its_own_folder(editable):
    assert "ok: these import: paper" in check(editable)


def test_an_editable_project_that_lacks_a_package_fails(editable):
    (editable / "model/__init__.py").write_text("import absent\n")
    assert "failed: paper does not import: ModuleNotFoundError: No module named 'absent'" in check(editable)
