"""An untidy table, from the file chooser to a merged physician."""

import pytest
from playwright.sync_api import expect

from tests.system.browsing import assert_accessible, sign_in
from tests.system.installation import Installation

FIRST = "reference,site,physician,performed_on,polyps\n0001,North,Dr A,2025-03-14,2\n"
UNTIDY = (
    "Endoscopy unit, spring\n\n"
    "Nr;Patient;Hospital;Endoscopist;Date;Polyps;Indication;Withdrawal\n"
    "0001;SECRET;North;Dr A;2025-03-14;3;;\n"
    "0002;SECRET;North;Prof A;01.02.2025;0;Vorsorge;8:30\n"
    "0003;SECRET;North;Dr <b>Ä</b>;03.04.2025;1;Surveillance;7,5\n"
)


@pytest.fixture
def running(tmp_path):
    installation = Installation(tmp_path)
    (tmp_path / "first.csv").write_text(FIRST)
    on_a_new_folder = installation.run("import", "first.csv")
    assert on_a_new_folder.returncode == 0, on_a_new_folder.stderr
    with installation.serving():
        yield installation
    assert "Traceback" not in installation.log


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def test_a_manager_imports_an_untidy_table_and_merges_a_spelling(running, page):
    api = running.add_user("manager", "manager", "North")
    sign_in(page, running, "manager")
    for entry in ("Procedures", "Import"):
        page.get_by_role("link", name=entry, exact=True).click()
    page.get_by_label("CSV, XLSX, XLS or ODS file").set_input_files(
        {"name": "spring.csv", "mimeType": "text/csv", "buffer": UNTIDY.encode("cp1252")}
    )
    assert_accessible(page)
    press(page, "Preview")

    expect(page.get_by_role("alert")).to_contain_text("not UTF-8")
    assert_accessible(page)
    page.get_by_label("Encoding").select_option("windows-1252")
    press(page, "Preview")

    expect(page.locator("#errors")).to_contain_text("2 January 2025 or 1 February 2025")
    expect(page.get_by_text("Looks like Dr A")).to_be_visible()
    assert_accessible(page)
    page.get_by_label("Nr", exact=True).select_option("Reference")
    page.get_by_label("Date order").select_option("dmy")
    page.get_by_label("Vorsorge").select_option("Screening")
    page.get_by_label("Prof A").select_option("Same as Dr A")
    press(page, "Update the preview")

    expect(page.get_by_text("Ready to import: 2 new, 1 changed, 0 unchanged")).to_be_visible()
    expect(page.locator("#new-procedures")).to_contain_text("Dr <b>Ä</b>")
    assert_accessible(page)
    preview = page.url
    press(page, "Import")

    found = api.get("procedures/", params={"reference": "0002"}).json()["results"][0]
    shown = [found[name] for name in ("physician", "performed_on", "indication", "withdrawal_min")]
    assert shown == ["Dr A", "2025-02-01", "screening", 8.5]
    files = [path for path in running.data.rglob("*") if path.is_file()]
    assert [path for path in files if b"SECRET" in path.read_bytes()] == []
    page.expected_statuses.add(404)
    page.goto(preview)
    assert_accessible(page)

    page.goto(f"{running.url}/physicians/1/")
    page.get_by_role("link", name="Merge a spelling").click()
    page.get_by_label("The other spelling").select_option("Dr <b>Ä</b>")
    assert_accessible(page)
    press(page, "Continue")
    expect(page.get_by_text("1 procedure of Dr <b>Ä</b> will join the 2 of Dr A")).to_be_visible()
    assert_accessible(page)
    press(page, "Merge")
    assert [each["procedures"] for each in api.get("physicians/").json()["results"]] == [3]
