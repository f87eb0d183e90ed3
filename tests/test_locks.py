"""The lock files hold what pyproject.toml promises."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def locked(name):
    """A line that is not a requirement, such as an index's address, is an error."""
    return versions((ROOT / name).read_text(encoding="utf-8").splitlines())


def versions(lines):
    return {
        canonicalize_name(requirement.name): Version(bound.version)
        for requirement in map(Requirement, lines)
        for bound in requirement.specifier
    }


@pytest.mark.parametrize("extra", ["excel", "gurobi", "onnx", "parquet", "skops", "test"])
def test_the_oldest_lock_holds_each_lower_bound(extra):
    bounds = versions(PROJECT["dependencies"] + PROJECT["optional-dependencies"][extra])
    oldest = locked("requirements-oldest.lock")
    assert {name: oldest.get(name) for name in bounds} == bounds, "run `make lock`"


def test_the_newest_lock_has_every_library_that_the_tests_use_and_none_older():
    extras = PROJECT["optional-dependencies"]
    named = [*PROJECT["dependencies"], *extras["test"], *extras["test-all"], *extras["parquet"]]
    libraries = {canonicalize_name(Requirement(line).name) for line in named} - {"reachset"}
    newest, usual = locked("requirements-newest.lock"), locked("requirements-dev.lock")
    assert [name for name in libraries if newest[name] < usual[name]] == [], "run `make lock`"


def test_the_tests_run_on_the_versions_of_the_study():
    study, everything = locked("requirements.lock"), locked("requirements-dev.lock")
    assert study.items() <= everything.items()
    assert not {"catboost", "mypy", "pytest", "ruff"} & study.keys()
