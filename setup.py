"""Package discovery. It is also what Beam's `--setup_file` runs; the rest is in pyproject.toml."""

from setuptools import find_packages, setup

packages = find_packages("src")
# These live at the top level and are linked into src/sysmill, but a checkout may lack the links.
unlinked = {f"sysmill.{name}": name for name in ("pipelines", "transforms")}
unlinked = {package: folder for package, folder in unlinked.items() if package not in packages}

setup(
    packages=[*packages, *unlinked],
    package_dir={"": "src", **unlinked},
    include_package_data=True,
)
