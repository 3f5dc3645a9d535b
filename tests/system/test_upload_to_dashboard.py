"""The main job, in a real browser, with the real worker and encoder."""

import json
import re
from base64 import b64encode
from itertools import islice

import av
import pytest
from playwright.sync_api import expect

from tests.recordings import write_video
from tests.servers import eventually
from tests.shared_data import shared
from tests.system.browsing import assert_accessible, sign_in
from tests.system.installation import PASSWORD, Api, Installation

# The page's polling then starts a refresh while that of a mark is on its way.
SLOW_AND_BUSY = """() => {
  const fetchNow = window.fetch;
  window.fetch = async (url, options) => {
    const answer = await fetchNow(url, options);
    if (options.method === "POST") document.getElementById("progress").dataset.busy = "";
    else await new Promise((resolve) => setTimeout(resolve, 2500));
    return answer;
  };
}"""


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    # Each mark has the worker segment again, which only test_mucosa_in_browser.py looks at.
    installation = Installation(tmp_path_factory.mktemp("up"), COLONOQ_SEGMENTED_FRAMES="2").start()
    yield installation
    installation.stop()
    assert "Traceback" not in installation.log


@pytest.fixture(scope="module")
def api(running):
    return running.add_user("manager", "manager", "West")


def page_of(running, address):
    return f"{running.url}/{address}"


def video_time(page):
    return page.evaluate("document.querySelector('video').currentTime")


def test_a_new_admin_gets_from_the_printed_link_to_a_score_on_the_dashboard(running, page):
    clip = shared("clips/inspection-a.mp4")
    setup = eventually(lambda: re.search(r"http://\S+/setup/\S+", running.log), "the link")[0]
    page.goto(setup)
    assert_accessible(page)
    page.get_by_label("User name").fill("first")
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    page.get_by_label("Password confirmation").fill(PASSWORD)
    page.get_by_role("button", name="Create and sign in").click()
    expect(page.get_by_text("There are no procedures yet.")).to_be_visible()
    assert page.request.get(setup).status == 404

    page.get_by_role("main").get_by_role("link", name="Add a procedure").click()
    page.get_by_label("Site").fill("North")
    page.get_by_label("Physician").fill("Dr <b>A</b> &amp; co")
    page.get_by_label("Reference").fill("0042")
    page.get_by_label("Polyps", exact=True).fill("2")
    page.get_by_label("Withdrawal start").fill("6.30")
    page.locator("input[type=file]").set_input_files(clip)
    page.get_by_role("button", name="Save and upload").click()
    expect(page.get_by_text("could be minutes or seconds")).to_be_visible()
    assert_accessible(page)
    page.get_by_label("Withdrawal start").fill("0:02")
    page.get_by_role("button", name="Save and upload").click()
    expect(page.locator("#q-offline")).to_be_visible(timeout=180_000)

    api = Api(running.url, running.run("token", "first").stdout.strip())
    [procedure] = api.get("procedures/", params={"reference": "0042"}).json()["results"]
    score = procedure["score"]
    assert (score["withdrawal_source"], score["comparable"]) == ("typed", True)
    assert score["withdrawal_s"] == pytest.approx(13.2, abs=0.3)
    assert 0.3 < score["mean_q"] < 1
    alone = running.run("analyze", clip, "--json", "--withdrawal", 2, score["withdrawal_end_s"])
    assert json.loads(alone.stdout)["q_offline"] == pytest.approx(score["q_offline"], abs=1e-5)

    expect(page.locator("#q-offline")).to_have_text(f"{score['q_offline']:.2f}")
    expect(page.get_by_text("not fitted to polyp detection")).to_be_visible()
    page.wait_for_function(
        "() => [...document.querySelectorAll('.stretches img')].every((i) => i.naturalWidth)"
    )
    assert page.locator(".stretches img").count() == 6
    assert_accessible(page)

    page.get_by_role("link", name="Results", exact=True).click()
    chart = page.locator("[data-chart=by-physician]")
    expect(chart.locator(".annotation-text")).to_have_text("Dr <b>A</b> &amp; co")
    drawn = chart.evaluate("(chart) => [chart.data[0].x[0], chart.data[0].y[0]]")
    assert drawn == pytest.approx([score["q_offline"], 2])
    [figures] = api.get("physicians/", params={"site": "North"}).json()["results"]
    assert [figures["q_offline"]["value"], figures["ppc"]["value"]] == pytest.approx(drawn)
    chart.locator(".point").click(force=True)
    expect(page.get_by_role("heading", level=1)).to_have_text("Dr <b>A</b> &amp; co")
    page.get_by_role("link", name="See the procedures").click()
    expect(page.get_by_role("link", name="0042")).to_be_visible()


@pytest.fixture
def parts(tmp_path):
    """Two real clips at five frames a second, as a full-rate copy embeds every frame."""

    def thinned(name):
        with av.open(shared(f"clips/{name}")) as clip:
            step = round(clip.streams.video[0].average_rate / 5)
            pictures = [frame.to_image() for frame in islice(clip.decode(video=0), 0, None, step)]
        seconds = len(pictures) / 5
        return write_video(tmp_path / name, lambda t_s: pictures[round(t_s * 5)], seconds, rate=5)

    return thinned("lumen-no-border.mp4"), thinned("polyp-appears.mp4")


def test_a_reviewer_plays_two_parts_and_marks_them_with_keys_and_mouse(running, api, parts, page):
    address = api.add_procedure("M-1", parts[0], site="West", polyps=1)
    with parts[1].open("rb") as second:
        api.post(address + "videos/", files={"file": second})
    whole = api.wait_for(address, "scored", "failed")["score"]
    join_s = api.get(address + "videos/").json()["results"][0]["duration_s"]
    sign_in(page, running, "manager")
    page.goto(page_of(running, address))
    page.wait_for_function("() => document.querySelector('video').readyState >= 2")

    for key in ["ArrowRight"] * 3 + ["w"]:
        page.keyboard.press(key)
    expect(page.get_by_text("The withdrawal now starts at 0:03.")).to_be_visible()
    assert video_time(page) == 3
    marked = api.get(address).json()["score"]
    assert marked["withdrawal_s"] == pytest.approx(whole["withdrawal_s"] - 3, abs=0.01)
    expect(page.locator("#q-offline")).to_have_text(f"{marked['q_offline']:.2f}")
    expect(page.locator("#inspection-q-offline")).to_have_text("Unknown")

    for key in ["Shift+ArrowRight", "p", *["ArrowRight"] * 6, "p"]:
        page.keyboard.press(key)
    expect(page.locator("#inspection-q-offline")).to_contain_text("Q-minutes")
    polyp = api.get(address + "marks/").json()["results"][1]
    assert (polyp["kind"], polyp["start_s"], polyp["end_s"]) == ("polyp", 13, 19)
    eventually(lambda: video_time(page) == pytest.approx(19 - join_s, abs=0.01), "the second part")

    plot = page.locator("#timeline .nsewdrag").first.bounding_box()
    y = plot["y"] + plot["height"] / 2
    page.mouse.move(plot["x"] + plot["width"] * 5 / whole["withdrawal_s"], y)
    page.mouse.down()
    page.mouse.move(plot["x"] + plot["width"] * 8 / whole["withdrawal_s"], y, steps=4)
    page.mouse.up()
    page.get_by_role("button", name="a treatment").click()
    expect(page.locator("#marks")).to_contain_text("Treatment")
    treatment = api.get(address + "marks/").json()["results"][1]
    assert (treatment["start_s"], treatment["end_s"]) == pytest.approx((5, 8), abs=0.15)
    page.get_by_role("row", name="Treatment").get_by_role("button", name="Remove").click()
    expect(page.locator("#marks")).not_to_contain_text("Treatment")

    for moment, shown in (("2.5", "0:03"), ("4.497", "0:05"), ("3.4", "0:03"), ("1.7", "0:02")):
        page.get_by_label("Position").fill(moment)
        page.get_by_role("button", name="Withdrawal starts here").click()
        expect(page.locator("#time")).to_contain_text(f"{shown} /")
        expect(page.locator("#marking-message")).to_contain_text(f"starts at {shown}.")
        expect(page.get_by_role("row", name=f"Withdrawal {shown}")).to_be_visible()
        expect(page.locator("#score")).to_contain_text(f"{shown} to")
    for label in ("Pause", "Play"):  # Space does not press the button that was clicked last.
        page.keyboard.press("Space")
        expect(page.locator("#play")).to_have_text(label)
    page.get_by_role("button", name="Withdrawal ends here").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    expect(page.locator("#marking-message")).to_contain_text("A polyp starts")
    page.keyboard.press("Escape")

    page.get_by_role("button", name="Make a full-rate copy").click()
    expect(page.get_by_text("own frame rate")).to_be_visible(timeout=180_000)
    page.wait_for_function("() => document.querySelector('video').src.endsWith('full-rate.mp4')")
    page.get_by_label("Speed").select_option("16")
    page.get_by_role("button", name="Play", exact=True).click()
    expect(page.locator("#time")).to_have_text(re.compile(r"^(0:2\d) / \1$"))
    expect(page.get_by_role("button", name="Play", exact=True)).to_be_visible()


def test_a_refused_file_shows_its_cause_and_another_can_be_dropped(running, api, page, tmp_path):
    report = tmp_path / "report.mp4"
    report.write_text("Procedure report")
    address = api.add_procedure("R-1", site="West")
    sign_in(page, running, "manager")
    page.goto(page_of(running, address))
    page.expected_statuses.add(400)
    page.locator("input[type=file]").set_input_files(report)
    expect(page.locator("[data-message]")).to_contain_text("not a video")
    assert api.get(address).json()["status"] == "no_video"
    page.get_by_role("button", name="Remove").click()
    page.locator("input[type=file]").set_input_files(shared("clips/inspection-b.mp4"))
    expect(page.locator("#q-offline")).to_be_visible(timeout=180_000)

    page.get_by_role("link", name="Check the crop").click()
    assert_accessible(page)
    stage = page.locator(".crop-stage").bounding_box()
    page.mouse.move(stage["x"] + stage["width"] / 4, stage["y"] + stage["height"] / 4)
    page.mouse.down()
    page.mouse.move(stage["x"] + stage["width"] * 3 / 4, stage["y"] + stage["height"] * 3 / 4)
    page.mouse.up()
    width = page.get_by_label("Width").input_value()
    frame_width = int(page.locator(".crop-stage").get_attribute("data-width"))
    assert int(width) == pytest.approx(frame_width / 2, abs=3)
    page.get_by_role("button", name="Save and analyse again").click()
    expect(page.locator("#q-offline")).to_be_visible(timeout=180_000)
    page.get_by_role("link", name="Check the crop").click()
    assert int(page.get_by_label("Width").input_value()) == pytest.approx(int(width), abs=1)


def test_a_days_videos_are_matched_by_name_or_wait(running, api, page, tmp_path):
    clip = shared("clips/polyp-appears.mp4").read_bytes()
    files = {
        "Raum 2 - D-77.mp4": clip + b"1",
        "copy of D-77.mp4": clip + b"1",
        "x.mp4": clip + b"2",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    matched, by_hand = (
        api.add_procedure("D-77", site="West"),
        api.add_procedure("D-78", site="West"),
    )
    sign_in(page, running, "manager")
    page.get_by_role("navigation", name="Main").get_by_role("link", name="Waiting").click()
    page.get_by_role("link", name="Upload videos").click()
    page.locator("input[type=file]").set_input_files([tmp_path / name for name in files])
    expect(page.locator("[data-message]")).to_contain_text(["matched", "counted once", "waits"])
    page.get_by_label("Reference for x.mp4").fill("d-7")
    # The page follows the analyses and a colleague's upload, while the typing goes on.
    colleague = running.add_user("colleague", "uploader", "West")
    metadata = f"procedure {b64encode(by_hand.split('/')[1].encode()).decode()}"
    tus = {"Tus-Resumable": "1.0.0", "Upload-Length": "9", "Upload-Metadata": metadata}
    colleague.post("uploads/", headers=tus)
    expect(page.get_by_text("sent by colleague")).to_be_visible()
    expect(page.locator("#waiting img")).to_be_visible(timeout=180_000)
    expect(page.get_by_role("row", name="D-77.mp4")).to_contain_text("Done")
    page.keyboard.type("8")
    expect(page.get_by_label("Reference for x.mp4")).to_have_value("d-78")
    assert_accessible(page)
    page.get_by_role("button", name="Discard").click()
    expect(page.get_by_text("sent by colleague")).to_be_hidden()
    page.get_by_role("button", name="Assign").click()
    expect(page.get_by_text("Every video belongs to a procedure.")).to_be_visible()
    for address in (matched, by_hand):
        assert len(api.get(address + "videos/").json()["results"]) == 1
        assert api.wait_for(address, "scored", "failed")["status"] == "scored"

    page.get_by_role("link", name="Withdrawals").click()
    assert_accessible(page)
    page.get_by_role("link", name="D-77").click()
    page.wait_for_function("() => document.querySelector('video').readyState >= 2")
    assert_accessible(page)
    shown_s = video_time(page)
    page.evaluate(SLOW_AND_BUSY)
    page.keyboard.press("c")
    expect(page.get_by_role("heading", level=1)).to_have_text("D-78")
    score = api.get(matched).json()["score"]
    assert (score["withdrawal_source"], score["withdrawal_start_s"]) == ("mark", shown_s)


def test_the_api_documentation_works_offline(running, api, page):
    sign_in(page, running, "manager")
    page.get_by_role("link", name="API documentation").click()
    expect(page.get_by_text("/api/v1/procedures/{procedure_id}/marks/").first).to_be_visible()
