"""Every page of a running `colonoq demo`, as its three users see it."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from colonoq_web.audit.comparison import X_AXES, Y_AXES
from colonoq_web.cli.simulation.unit import NEED_ATTENTION, PHYSICIANS
from colonoq_web.dashboards.common.simulated import NOTICE
from tests.system.browsing import assert_accessible, wait_for_charts
from tests.system.installation import Installation

TABLET = {"width": 768, "height": 1024}
LAPTOP = {"width": 1366, "height": 768}
PHONE = {"width": 375, "height": 700}
ADMIN_FORMS = [
    f"/admin/{kind}/{page}"
    for kind in ("users", "sites", "physicians", "profiles", "measures")
    for page in ("new/", "1/")
]
NAMES_OVERLAP = """() => {
  const names = [...document.querySelectorAll(".annotation-text")];
  const boxes = names.map((each) => each.getBoundingClientRect());
  const meet = (a, b) => a.left < b.right && b.left < a.right && Math.abs(a.top - b.top) < 11;
  return boxes.some((a, at) => boxes.slice(0, at).some((b) => meet(a, b)));
}"""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Started where the variables describe a real installation, which it must leave alone."""
    folder = tmp_path_factory.mktemp("demo")
    (folder / "temporary").mkdir()
    installation = Installation(
        folder,
        TMPDIR=str(folder / "temporary"),
        DATABASE_URL=f"sqlite:///{folder}/real.sqlite3",
        REDIS_URL=f"sqla+sqlite:///{folder}/real-broker.sqlite3",
        COLONOQ_URL="https://colonoq.example",
        COLONOQ_SECRET_KEY="the real installation's key",
        HF_HUB_OFFLINE="1",
        HF_HOME=str(folder / "no-weights"),
    ).start("demo")
    installation.password = re.search(r"Password: (\S+)", installation.log)[1]
    installation.own_data = Path(re.search(r"Its data is in (.+)", installation.log)[1])
    yield installation
    assert installation.stop() == 0
    assert "Traceback" not in installation.log
    assert not installation.own_data.exists()


def sign_in(page, demo, name):
    page.set_viewport_size(TABLET)
    page.set_default_timeout(90_000)
    page.goto(f"{demo.url}/sign-in/")
    page.get_by_label("User name").fill(name)
    page.get_by_label("Password").fill(demo.password)
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("button", name="Sign out").wait_for()


def check(page):
    page.wait_for_load_state()
    expect(page.get_by_text(NOTICE)).to_be_visible()
    assert_accessible(page)
    overflow = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
    assert page.evaluate(overflow) == 0, page.url
    # It raises for a broken picture.
    load = "(each) => { each.loading = 'eager'; return each.decode(); }"
    page.evaluate(f"Promise.all([...document.images].map({load}))")


def visit(page, demo, *paths, status=200):
    for path in paths:
        assert page.goto(demo.url + path).status == status, path
        check(page)


def follow(page, link):
    with page.expect_navigation():
        link.first.click()
    check(page)


def test_it_keeps_apart_from_the_real_installation(page, demo):
    assert f"running at {demo.url}/" in demo.log
    assert demo.own_data.parent == (demo.folder / "temporary").resolve()
    assert (demo.own_data / "secret-key").exists()
    assert not demo.data.exists()
    assert not list(demo.folder.glob("real*"))
    sign_in(page, demo, "manager")
    assert not {each["name"] for each in page.context.cookies()} & {"sessionid", "csrftoken"}
    assert page.request.get(f"{demo.url}/api/v1/sites/").headers["colonoq-data"] == "simulated"


def test_the_planted_physicians_are_flagged_and_have_report_cards(page, demo):
    sign_in(page, demo, "manager")
    page.set_viewport_size(LAPTOP)
    flagged = page.locator(".attention > .needs_attention > a:first-child")
    expect(flagged).to_have_text(list(NEED_ATTENTION))
    for part in (flagged.last, page.locator(".figure-tile").last, page.locator(".chart")):
        expect(part).to_be_in_viewport(ratio=1)
    names = page.locator(".chart .annotation-text")
    expect(names.nth(len(PHYSICIANS) - 3)).to_be_attached()  # A crowd may leave one or two out.
    assert not page.evaluate(NAMES_OVERLAP)
    expect(page.locator("#overdue")).to_contain_text("1 follow-up is overdue")
    expect(page.get_by_text("higher polyp-free Q_offline tend to have a higher")).to_be_visible()
    follow(page, flagged)
    with page.expect_download() as card:
        page.get_by_role("link", name="Report card").click()
    assert card.value.suggested_filename == "colonoq-simulated-report-card-physician-g.pdf"
    assert card.value.path().read_bytes().startswith(b"%PDF")


def test_every_page_in_the_menu_is_accessible_short_and_fits_a_phone(page, demo):
    def in_menu(selector):
        return page.locator(selector).evaluate_all("(all) => all.map((a) => a.pathname)")

    sign_in(page, demo, "admin")
    page.set_viewport_size(PHONE)
    paths = []
    for task in in_menu(".menu-task"):
        page.goto(demo.url + task)
        paths += in_menu(".menu-pages a")
    assert len(paths) > 30
    for path in paths:
        page.goto(demo.url + path)
        wait_for_charts(page)
        assert page.evaluate("document.documentElement.scrollHeight") <= 3000, path
        check(page)


def test_dashboards(page, demo):
    sign_in(page, demo, "manager")
    visit(page, demo, "/", "/indicators/", "/procedures/?counted_in=adr", "/audits/")
    follow(page, page.get_by_role("link", name="Simulated audit"))
    page.goto(f"{demo.url}/indicators/")
    for drop in ("More filters", "Columns"):
        page.locator("summary", has_text=drop).click()
        check(page)
        page.keyboard.press("Escape")
    visit(page, demo, "/sites/1/", "/?to=2000-01-01")
    page.emulate_media(media="print")
    expect(page.get_by_text(NOTICE)).to_be_visible()


def test_each_axis_draws_the_physicians(page, demo):
    sign_in(page, demo, "manager")
    for label, key in [*(("Across", x) for x in X_AXES[1:]), *(("Up", y) for y in Y_AXES[1:])]:
        with page.expect_navigation(url=re.compile(f"={key}")):
            page.get_by_label(label, exact=True).select_option(key)
        points = page.locator("[data-chart=by-physician] .scatterlayer .point")
        expect(points.nth(len(PHYSICIANS) - 3)).to_be_attached()
    check(page)


def test_the_indicator_table_sorts_by_value(page, demo):
    sign_in(page, demo, "manager")
    page.goto(f"{demo.url}/indicators/")
    table = page.locator("#table-physicians")
    orders = []
    for _ in range(2):
        table.get_by_role("button", name=re.compile("^ADR(?! after)")).click()
        shown = table.locator("tbody tr > :nth-child(2) > a").all_inner_texts()
        orders.append([float(each.removesuffix("%")) for each in shown])
    rising = sorted(orders[0])
    assert len(rising) == len(PHYSICIANS)
    assert sorted(orders) == [rising, rising[::-1]]
    site = page.get_by_label("Site", exact=True)
    site.press("ArrowDown"), site.press("ArrowDown")
    with page.expect_navigation(url=re.compile("site=Simulated.South")):
        site.press("Enter")
    expect(table.locator("th[aria-sort=descending]")).to_contain_text("ADR")


def test_a_procedure_plays_and_can_be_marked(page, demo):
    sign_in(page, demo, "manager")
    visit(page, demo, "/procedures/?gap=failed")
    follow(page, page.get_by_role("link", name="SIM-"))
    page.goto(f"{demo.url}/procedures/?gap=withdrawal")
    follow(page, page.get_by_role("link", name="SIM-"))
    expect(page.locator(".stretches img")).to_have_count(6)
    page.wait_for_function("() => document.querySelector('video').readyState >= 2")
    page.locator("#position").fill("100")
    # As when a worker takes up a job: that part is replaced, and the page must stay.
    page.evaluate("document.getElementById('progress').dataset.stale = window.stayed = true")
    page.get_by_role("button", name="Withdrawal starts here").click()
    expect(page.locator("#score")).to_contain_text(re.compile("1:40 to .*marked by a reviewer"))
    expect(page.locator("#marking-message")).to_contain_text("now starts at 1:40")
    page.wait_for_load_state("networkidle")
    assert page.evaluate("window.stayed")
    procedure = page.url
    follow(page, page.get_by_role("link", name="Edit", exact=True))
    page.goto(procedure)
    follow(page, page.get_by_role("link", name="Check the crop"))


def test_forms_outside_the_menu(page, demo):
    sign_in(page, demo, "admin")
    visit(page, demo, *ADMIN_FORMS, "/marks/import/", "/password/")


def test_a_diagnosis_is_classified_and_a_jar_is_assigned(page, demo):
    sign_in(page, demo, "manager")
    badge = page.get_by_role("navigation", name="Main").locator(".badge")
    follow(page, badge)
    before = int(badge.inner_text().split()[0])
    expect(page.get_by_role("link", name=f"Waiting {before} items")).to_be_visible()
    expect(page.locator(".answer")).to_contain_text("3 diagnoses, 2 imports and")
    for link in ("needs a decision", "has gone quiet"):
        follow(page, page.get_by_role("link", name=link))
        page.go_back()

    follow(page, page.get_by_role("link", name="Classify diagnoses"))
    wording = page.get_by_role("group", name="favour early adenomatous change")
    follow(page, wording.get_by_role("button", name="Adenoma", exact=True))
    expect(page.get_by_role("status")).to_have_text("3 jars are classified as “Adenoma”.")
    expect(wording).to_have_count(0)
    expect(badge).to_contain_text(f"{before - 1} items")

    follow(page, page.get_by_role("link", name="Jars", exact=True))
    expect(page.get_by_role("button", name="Assign to")).to_have_count(2)
    with_polyps = page.locator("form").filter(has_text=re.compile(r", \d+ polyp"))
    procedure = with_polyps.get_by_role("link").get_attribute("href")
    follow(page, with_polyps.get_by_role("button", name="Assign to"))
    expect(page.get_by_role("status")).to_contain_text("Assigned to SIM-")
    page.get_by_role("button", name="Tick all").click()
    page.once("dialog", lambda question: question.accept())
    follow(page, page.get_by_role("button", name="The ticked are not"))
    expect(page.get_by_text("No jar is waiting.")).to_be_visible()
    assert page.request.get(f"{demo.url}/api/v1{procedure}").json()["adenomas"] > 0


def test_one_click_settles_the_room_whose_clock_is_an_hour_out(page, demo):
    sign_in(page, demo, "manager")
    visit(page, demo, "/waiting/")
    follow(page, page.get_by_role("link", name="Assign by room and hour"))
    expect(page.locator(".is-matched")).to_have_count(6)
    expect(page.locator(".is-waiting")).to_have_count(4)
    follow(page, page.locator(".is-waiting").get_by_role("button", name="SIM-"))
    expect(page.locator(".is-matched")).to_have_count(10)


def press(page, button):
    with page.expect_navigation():
        button.dblclick()


def test_a_token_is_made_once_and_seen(page, demo):
    sign_in(page, demo, "admin")
    page.goto(f"{demo.url}/admin/tokens/")
    page.get_by_label("User").select_option(index=1)
    press(page, page.get_by_role("button", name="Make a token"))
    secret = page.locator("#secret").inner_text()
    page.reload()
    page.goto(f"{demo.url}/admin/tokens/")
    expect(page.locator("td.font-monospace")).to_have_text([secret[:8]])


def test_an_overdue_follow_up_is_closed_once_from_the_overview(page, demo):
    sign_in(page, demo, "manager")
    follow(page, page.locator("#overdue").get_by_role("link"))
    page.get_by_label("What was agreed").fill("A second opinion")
    page.get_by_label("Outcome").select_option("improved")
    press(page, page.get_by_role("button", name="Save"))
    expect(page.get_by_text("A second opinion")).to_have_count(1)
    page.goto(demo.url)
    expect(page.locator("#overdue")).to_have_count(0)


def test_what_is_typed_outlasts_another_form_and_is_not_left_behind(page, demo):
    sign_in(page, demo, "manager")
    page.goto(f"{demo.url}/concepts/named/concepts-1/")
    first, second = (page.get_by_label(f"Name of concept {n}", exact=True) for n in (1, 2))
    into = page.get_by_label("Merge concept 3 into")
    first.fill("Wall"), second.fill(" "), into.select_option("4")
    for concept, button in ((1, "Hide"), (2, "Rename"), (1, "Show")):
        with page.expect_navigation():
            page.locator(f"#concept-{concept}").get_by_role("button", name=button).click()
        for field, typed in ((first, "Wall"), (second, " "), (into, "4")):
            expect(field).to_have_value(typed)
    assert page.evaluate("sessionStorage.length + localStorage.length") == 0
    page.route("**/forms.js", lambda route: route.fulfill(body="", content_type="text/javascript"))
    press(page, page.get_by_role("button", name="Sign out"))
    assert page.evaluate("sessionStorage.length + localStorage.length") == 0


def test_on_a_phone_a_physician_goes_from_the_suggestion_to_a_moment_and_sees_no_peers_name(
    page, demo
):
    sign_in(page, demo, "physician")
    page.set_viewport_size(PHONE)
    expect(page.locator("#suggestion")).to_contain_text("your withdrawal averages")
    check(page)
    assert set(re.findall(r"Physician [A-T]\b", page.content())) == {NEED_ATTENTION[0]}
    moment = page.locator(".moment a").first
    time = re.search(r"\d+:\d\d", moment.inner_text())[0]
    follow(page, moment)
    expect(page.locator("#time")).to_contain_text(f"{time} /")
    page.expected_statuses.add(403)
    visit(page, demo, "/indicators/", status=403)


def test_sign_in_errors_and_api_documentation(page, demo):
    page.set_viewport_size(TABLET)
    visit(page, demo, "/sign-in/")
    sign_in(page, demo, "manager")
    page.expected_statuses |= {400, 404}
    visit(page, demo, "/nowhere/", status=404)
    visit(page, demo, "/?from=yesterday", status=400)
    page.goto(f"{demo.url}/api/v1/docs/")
    page.locator(".opblock").first.wait_for()
    check(page)


def test_a_blind_review_is_done_by_keyboard_on_a_phone(page, demo):
    sign_in(page, demo, "admin")
    page.set_viewport_size(PHONE)
    visit(page, demo, "/checks/reports/")
    expect(page.locator(".answer")).to_contain_text("on average for Physician G.")
    visit(page, demo, "/checks/samples/", "/checks/")
    expect(page.locator(".answer")).to_contain_text("of 24 procedures")
    with page.expect_navigation():
        page.get_by_role("button", name="Start reviewing").press("Enter")
    page.wait_for_function("() => document.querySelector('video').readyState >= 2")
    expect(page.locator("#time")).to_contain_text("0:00 / ")
    check(page)
    stale = page.context.new_page()
    stale.goto(page.url)
    on = "Shift+ArrowRight"
    for key in (on, "w", on, "p", "p", "ArrowRight", "p", on, on, "e"):
        page.keyboard.press(key)
    page.reload()
    expect(page.get_by_label("Each polyp's first sight")).to_have_value("0:21")
    page.get_by_label("Withdrawal ends", exact=True).press("Enter")
    expect(page.locator("#time")).to_contain_text("0:41 / ")
    with page.expect_navigation():
        page.get_by_role("button", name="Save, and see both answers").press("Enter")
    expect(page.get_by_role("row", name="The reviewer 0:31")).to_contain_text("0:10 to 0:41")
    expect(page.get_by_role("button", name="Review the next")).to_be_focused()
    check(page)

    # What was typed for one procedure must not turn up in the form of the next.
    with page.expect_navigation():
        page.keyboard.press("Enter")
    stale.get_by_label("Withdrawal starts", exact=True).fill("0:05")
    with stale.expect_navigation():
        stale.get_by_role("button", name="Save, and see both answers").click()
    expect(stale.get_by_text("This answer was not saved")).to_be_visible()
    expect(stale.get_by_label("Withdrawal starts", exact=True)).to_have_value("")
