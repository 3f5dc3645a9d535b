"""From real clips to overlays, marks and a unit's own concepts, with the real worker."""

import pytest
from playwright.sync_api import expect

from tests.shared_data import shared
from tests.system.browsing import assert_accessible, sign_in
from tests.system.installation import Installation

_LOADED = "(images) => images.length && images.every((image) => image.naturalWidth)"


@pytest.fixture
def running(tmp_path):
    installation = Installation(tmp_path, COLONOQ_SEGMENTED_FRAMES="4").start()
    yield installation
    installation.stop()
    assert "Traceback" not in installation.log


def wait_for_pictures(page, selector):
    page.locator(selector).first.scroll_into_view_if_needed()
    page.wait_for_function(
        f"(selector) => ({_LOADED})([...document.querySelectorAll(selector)])", arg=selector
    )


def test_a_clip_is_segmented_its_polyp_marked_by_key_and_concepts_are_discovered(running, page):
    api = running.add_user("manager", "manager", "North")
    address = api.add_procedure("S-1", shared("clips/polyp-appears.mp4"), withdrawal_start_s=0)
    sign_in(page, running, "manager")
    api.wait_for(address, "scored")
    page.goto(f"{running.url}/{address}")
    # W has the worker segment anew. The page follows it, and neither reloads nor loses its place.
    page.evaluate("window.stayed = true")
    page.get_by_label("Position").fill("1")
    page.keyboard.press("w")
    expect(page.get_by_text("The withdrawal now starts at 0:01.")).to_be_visible()
    expect(page.get_by_text("clear frames from the withdrawal")).to_be_visible(timeout=180_000)
    for key in ("t", "ArrowRight", "t"):
        page.keyboard.press(key)
    expect(page.get_by_role("row", name="Treatment 0:01 0:02")).to_be_visible()
    assert page.evaluate("window.stayed")
    wait_for_pictures(page, "#mucosa .overlay img")
    expect(page.locator("#mucosa-frames")).to_contain_text("possible polyp")
    expect(page.locator("#timeline")).to_contain_text("Possible polyp")
    assert_accessible(page)
    page.get_by_label("Show overlays").uncheck()
    wait_for_pictures(page, "#mucosa .plain img")

    page.keyboard.press("x")
    page.get_by_role("button", name="Bring it back").click()
    expect(page.get_by_text("1 possible polyp to check")).to_be_visible()
    page.keyboard.press("a")
    expect(page.locator("#marks")).to_contain_text("Polyp")
    [suggestion] = api.get(address + "polyp-suggestions/").json()["results"]
    marks = api.get(address + "marks/").json()["results"]
    [mark] = [each for each in marks if each["kind"] == "polyp"]
    assert suggestion["decision"] == "marked"
    assert mark["start_s"] == suggestion["start_s"] <= 5
    assert api.get(address).json()["polyps"] is None

    before = api.get(address + "mucosa/").json()
    second = min(set(range(7)) - {frame["t_s"] for frame in before["frames"]})
    page.get_by_label("Position").fill(str(second))
    page.keyboard.press("f")
    asked = page.locator("#mucosa figure", has_text="asked for")
    expect(asked.locator(".plain img")).to_be_attached(timeout=120_000)
    assert api.get(address + "mucosa/").json()["concepts"] == before["concepts"]

    for entry in ("Models", "Concepts"):
        page.get_by_role("link", name=entry, exact=True).click()
    page.get_by_label("Number of concepts").fill("2")
    page.get_by_role("button", name="Discover concepts").click()
    expect(page.get_by_text("The last discovery gave")).to_be_visible(timeout=120_000)
    assert_accessible(page)
    page.get_by_role("link", name="own-1").first.click()
    wait_for_pictures(page, "#concept-1 img")
    page.get_by_label("Name of concept 1").fill("<i>Wall</i>")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="<i>Wall</i>")).to_be_visible()
    assert_accessible(page)
    page.get_by_role("button", name="Activate").click()
    expect(page.get_by_role("button", name="Roll back")).to_be_visible(timeout=120_000)

    page.goto(f"{running.url}/sites/1/")
    assert_accessible(page)
    page.locator("#mucosa-sums").get_by_role("link", name="<i>Wall</i>").click()
    expect(page.get_by_role("link", name="S-1")).to_be_visible()
    assert_accessible(page)
