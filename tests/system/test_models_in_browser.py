"""Fitting, reading, activating and rolling back, with the real worker and a real browser."""

import json
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.shared_data import ROOT
from tests.system.browsing import assert_accessible, sign_in
from tests.system.installation import Installation

_MARK_A_UNIT = """
from colonoq_web.cli.startup import start_django
start_django()
from tests.web import factories, marked_unit
marked_unit.marked_unit(factories.user("admin"))
"""


@pytest.fixture
def running(tmp_path):
    installation = Installation(tmp_path).start()
    yield installation
    installation.stop()
    assert "Traceback" not in installation.log


def test_a_model_is_fitted_read_named_and_rolled_back(running, page):
    api = running.add_user("root", "admin")
    sign_in(page, running, "root")
    page.get_by_role("link", name="Models").click()
    expect(page.get_by_text("30 more polyps and 10 more procedures")).to_be_visible()
    assert_accessible(page)
    refused = running.run("fit")
    assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (2, "", 1)
    assert "30 more polyps and 10 more procedures" in refused.stderr

    subprocess.run([sys.executable, "-c", _MARK_A_UNIT], cwd=ROOT, env=running.env, check=True)
    fitted = running.run("fit", "--activate", "--json")
    assert (fitted.returncode, fitted.stderr) == (0, "")
    result = json.loads(fitted.stdout)
    assert (result["polyps"], result["provisional"], result["rescored"]) == (30, True, 10)
    assert api.get("procedures/1/").json()["score"]["model"] == result["model"]

    page.reload()
    page.get_by_role("link", name=result["model"]).first.click()
    assert_accessible(page)
    name = page.get_by_role("textbox", name="Name of cluster 1", exact=True)
    page.get_by_role("img", name="Example 1").first.scroll_into_view_if_needed()
    page.wait_for_function("() => document.querySelector('.examples img').naturalWidth > 0")
    name.fill("<b>Wall</b>")
    name.press("Enter")
    expect(page.locator("#map .legend")).to_contain_text("<b>Wall</b>")
    page.get_by_role("link", name="Compare").click()
    expect(page.get_by_text("go opposite ways")).to_be_visible()
    assert_accessible(page)

    page.goto(f"{running.url}/procedures/1/")
    expect(page.locator("#timeline")).to_contain_text("Chance of detection")
    expect(page.locator("#timeline")).to_contain_text("<b>Wall</b>")

    page.get_by_role("link", name="Models").click()
    page.get_by_role("button", name="Roll back to starter-2").click()
    expect(page.get_by_text("starter-2 was activated.")).to_be_visible(timeout=120_000)
    assert api.get("procedures/1/").json()["score"]["model"] == "starter-2"
