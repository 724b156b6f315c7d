"""The imports between the product's modules, including those inside functions."""

import ast
import graphlib
import re
from pathlib import Path

from tests.project import CHECKOUT


def imports_by_module():
    """Return the modules that each of the product's modules imports."""
    sources = {}
    for path in CHECKOUT.glob("provision/**/*.py"):
        if path.name != "__init__.py":
            sources[".".join(path.relative_to(CHECKOUT).with_suffix("").parts)] = Path(path).read_text()
    imports = {module: set() for module in sources}
    for module, source in sources.items():
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                imports[module].update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    submodule = f"{node.module}.{alias.name}"
                    is_module = submodule in sources or submodule == "provision.remote"
                    imports[module].add(submodule if is_module else node.module)
    return imports


def package_of(module):
    return re.match(r"provision\.?(\w*)", module)[1]


def test_only_the_command_line_uses_rich():
    users = {package_of(module) for module, imported in imports_by_module().items() if "rich.text" in imported}
    assert users == {"cli"}


def allowed_imports():
    """Return the packages that each may import, from the table in the architecture page."""
    page = (CHECKOUT / "docs/architecture.md").read_text()
    table = page.split("## The packages")[1].split("\n## ")[0]
    rows = re.findall(r"(?m)^\| `(\w+)` \|.*\|(.*)\|$", table)
    return {package: set(re.findall(r"`(\w+)`", imports)) for package, imports in rows}


def test_the_architecture_page_lists_every_package_with_just_what_it_imports():
    imported = {path.parent.name: set() for path in CHECKOUT.glob("provision/*/__init__.py")}
    for module, others in imports_by_module().items():
        if package_of(module) in imported:
            imported[package_of(module)].update(package_of(other) for other in others if other.startswith("provision."))
    for package, others in imported.items():
        others -= {package, "model"}
    assert imported == allowed_imports()


def test_the_architecture_page_names_every_folder_and_no_file_that_is_gone():
    page = (CHECKOUT / "docs/architecture.md").read_text()
    for path in CHECKOUT.glob("provision/*/*/__init__.py"):
        assert f"`{path.parent.name}/`" in page
    for name in re.findall(r"`([\w/]+/[a-z_]+\.py)`", page):
        assert (CHECKOUT / "provision" / name).exists() or (CHECKOUT / name).exists(), name


def test_a_package_imports_only_those_above_it_in_the_table():
    above = {"model"}
    for package, others in allowed_imports().items():
        assert others <= above, package
        above.add(package)


def test_no_module_imports_itself_through_others():
    graphlib.TopologicalSorter(imports_by_module()).prepare()  # raises an error that names the cycle


def test_the_agent_needs_nothing_else_of_ours():
    for module, others in imports_by_module().items():
        if package_of(module) == "remote":
            assert {package_of(other) for other in others if other.startswith("provision")} <= {"remote"}
