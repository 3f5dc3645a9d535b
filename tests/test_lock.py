"""The locks are exact, and agree with pyproject.toml. `scripts/lock` mends them."""

import re
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.shared_data import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DECLARED = {
    "requirements.txt": PROJECT["dependencies"],
    "requirements-dev.txt": PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dev"],
}


def lines_of(lock):
    lines = (ROOT / lock).read_text().splitlines()
    return [line for line in lines if not line.startswith("#")]


def pins_of(lock):
    """Names and versions. A name comes twice where two Pythons need different versions."""
    return {tuple(line.partition(" ;")[0].split("==")) for line in lines_of(lock)}


@pytest.mark.parametrize("lock", DECLARED)
def test_every_line_is_a_pin_and_none_names_an_address(lock):
    pin = re.compile(r"[a-z0-9-]+==[\w.]+( ; .+)?")
    assert [line for line in lines_of(lock) if not pin.fullmatch(line)] == []
    assert "://" not in (ROOT / lock).read_text()


@pytest.mark.parametrize("lock", DECLARED)
def test_the_pins_lie_in_the_ranges_of_pyproject(lock):
    pins = pins_of(lock)
    for wanted in map(Requirement, DECLARED[lock]):
        versions = [version for name, version in pins if name == canonicalize_name(wanted.name)]
        assert versions, f"{wanted.name} is not in {lock}."
        assert all(version in wanted.specifier for version in versions), wanted


def test_the_tests_run_on_the_versions_that_users_get():
    assert pins_of("requirements.txt") <= pins_of("requirements-dev.txt")
