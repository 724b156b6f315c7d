"""A project on the sandbox's PyPI whose wheel is as heavy as a test needs."""

import hashlib
import io
import random
import zipfile

FILES = "https://files.pythonhosted.org/packages/ballast"


def wheel(version, megabytes):
    info, archive = f"ballast-{version}.dist-info", io.BytesIO()
    generator = random.Random(version)
    files = {
        "ballast/__init__.py": "",
        "ballast/weight": b"".join(generator.randbytes(10**6) for _ in range(megabytes)),
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: ballast\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(archive, "w") as zipped:
        for name, content in files.items():
            zipped.writestr(zipfile.ZipInfo(name), content)  # with no date, so that its hash stays
    return archive.getvalue()


def publish(sandbox, releases):
    """`releases` gives each version's megabytes. Those that it leaves out vanish from the index."""
    links = []
    for version, megabytes in releases.items():
        name, content = f"ballast-{version}-py3-none-any.whl", wheel(version, megabytes)
        sandbox.publish(f"{FILES}/{name}", content)
        links.append(f'<a href="{FILES}/{name}#sha256={hashlib.sha256(content).hexdigest()}">{name}</a>\n')
    sandbox.publish("https://pypi.org/simple/ballast/", "".join(["<!DOCTYPE html>\n", *links]).encode())
