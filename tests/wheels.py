"""Small wheels for tests."""

import io
import zipfile


def wheel(name, version, requires=(), extras=(), code=""):
    folder, content = f"{name}-{version}.dist-info", io.BytesIO()
    headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    headers += [f"Provides-Extra: {extra}" for extra in extras]
    headers += [f"Requires-Dist: {requirement}" for requirement in requires]
    files = {
        f"{name}.py": f"VERSION = {version!r}\n{code}",
        f"{folder}/METADATA": "\n".join(headers) + "\n",
        f"{folder}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{folder}/RECORD": "",
    }
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in files.items():
            archive.writestr(zipfile.ZipInfo(path), text)  # with no date, so that its hash stays
    return content.getvalue()
