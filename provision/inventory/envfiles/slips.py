"""Mends the slips that published requirements files are known to have. The user cannot edit somebody's repository."""

from dataclasses import replace

from packaging.specifiers import SpecifierSet

from provision.inventory.envfiles.listing import Listing
from provision.model import pip_spec

# Names of modules, or of conda's packages, that people take for PyPI's. None of them installs what is meant.
_NAME_ON_PYPI = {
    "cv2": "opencv-python",
    "pil": "pillow",
    "pytorch": "torch",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}
# `pip freeze` on Ubuntu used to list pkg-resources, which is a part of setuptools.
_NOT_ON_PYPI = ("pkg-resources", "python")


def mend_slips(listing: Listing) -> None:
    lines = []
    for line in listing.pip:
        requirement = pip_spec.parse(line.text)
        name = pip_spec.name_of(line.text)
        if requirement is None or requirement.url:
            lines.append(line)
        elif name in _NOT_ON_PYPI:
            listing.left_out.append(name)
            listing.notes.append(f"the repository lists `{line.text}`, which pip cannot install, so it is left out")
        elif name in _NAME_ON_PYPI:
            listing.left_out.append(name)
            requirement.name = _NAME_ON_PYPI[name]
            # Such a version is that of the placeholder which holds the wrong name on PyPI.
            if any(clause.version.startswith("0.0") for clause in requirement.specifier):
                requirement.specifier = SpecifierSet()
            listing.notes.append(f"the repository lists `{line.text}`, which is taken to mean `{requirement}`")
            lines.append(replace(line, text=str(requirement)))
        else:
            lines.append(line)
    listing.pip = lines
