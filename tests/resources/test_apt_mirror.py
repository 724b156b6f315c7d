"""The `apt_mirror` task."""

SOURCES = "/etc/apt/sources.list"
ORIGINAL = """\
# See http://archive.ubuntu.com/ubuntu/
deb http://de.archive.ubuntu.com/ubuntu/ noble main
deb http://security.ubuntu.com/ubuntu noble-security main
deb https://chosen.test/ubuntu noble universe
"""


def use_mirror(lab, url):
    lab.role([{"apt_mirror": {"url": url} if url else None}])


def test_the_archive_moves_from_mirror_to_mirror_and_back(lab, apt, snapshot):
    lab.box.write(SOURCES, ORIGINAL)
    use_mirror(lab, "https://first.test/ubuntu")
    assert lab.plan() == snapshot
    lab.converge()
    use_mirror(lab, "https://second.test/ubuntu")
    lab.apply()
    assert "deb https://second.test/ubuntu/ noble main" in lab.box.read(SOURCES)
    use_mirror(lab, None)
    lab.apply()
    assert lab.box.read(SOURCES) == ORIGINAL


def test_a_password_goes_into_a_private_file(lab, apt):
    lab.box.write(SOURCES, ORIGINAL)
    use_mirror(lab, "https://me:sesame42@first.test/ubuntu")
    lab.converge()
    login = "/etc/apt/auth.conf.d/provision-ubuntu-mirror.conf"
    assert "sesame42" in lab.box.read(login) and lab.box.mode(login) == 0o600
    assert "sesame42" not in lab.box.read(SOURCES)


def test_a_mirror_that_apt_cannot_read_is_never_written(lab, apt, snapshot):
    lab.box.write(SOURCES, ORIGINAL)
    apt.update_errors = ["E: The repository 'https://first.test/ubuntu noble Release' does not have a Release file."]
    use_mirror(lab, "https://first.test/ubuntu")
    assert lab.apply(expect=1).host()["error"] == snapshot
    assert lab.box.read(SOURCES) == ORIGINAL
