"""Git repositories for tests, served on the loopback, where the controller and the sandbox's hosts both reach them."""

import os
import socket
import subprocess
import textwrap
import time
from contextlib import contextmanager
from pathlib import Path

AUTHOR = ["-c", "user.name=Test", "-c", "user.email=test@files.test", "-c", "protocol.file.allow=always"]


class Repository:
    def __init__(self, folder, url=None):
        self.folder = Path(folder)
        self.url = url or str(folder)
        self.folder.mkdir(parents=True)
        self.git("init", "-q", "-b", "main")

    def git(self, *arguments, date="2024-03-01T12:00:00Z"):
        variables = os.environ | {"GIT_COMMITTER_DATE": date, "GIT_AUTHOR_DATE": date}
        done = subprocess.run(
            ["git", *AUTHOR, *arguments], cwd=self.folder, env=variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, files, date="2024-03-01T12:00:00Z"):
        """Writes these files, and returns the new commit."""
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "Change", date=date)
        return self.git("rev-parse", "HEAD")


@contextmanager
def git_server(folder):
    """Serves the repositories in a folder, and gives a function that makes one there."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    program = Path(subprocess.check_output(["git", "--exec-path"], text=True).strip()) / "git-daemon"
    server = subprocess.Popen(
        [program, "--export-all", "--listen=127.0.0.1", f"--port={port}", f"--base-path={folder}"]
    )
    try:
        while server.poll() is None:
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.02)
        yield lambda name: Repository(Path(folder) / name, f"git://127.0.0.1:{port}/{name}")
    finally:
        server.terminate()
        server.wait()
