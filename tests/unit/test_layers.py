import re

from tests.project import CHECKOUT


def test_packages_import_only_what_the_architecture_page_allows():
    rows = re.findall(r"(?m)^\| `(\w+)` \|.*\|(.*)\|$", (CHECKOUT / "docs/architecture.md").read_text())
    allowed = {package: set(re.findall(r"`(\w+)`", imports)) for package, imports in rows}
    packages = {path.parent.name for path in CHECKOUT.glob("provision/*/__init__.py")}
    allowed["engine"] = packages - {"cli"}
    for package in packages:
        source = "".join(path.read_text() for path in CHECKOUT.glob(f"provision/{package}/*.py"))
        imported = set(re.findall(r"from provision\.(\w+)", source)) - {package}
        assert imported <= allowed[package] | ({"model"} if package != "remote" else set()), package
        assert bool(re.search(r"(?m)^(from|import) rich", source)) == (package == "cli")
