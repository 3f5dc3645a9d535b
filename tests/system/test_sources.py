"""A night's exports go in by themselves, through a real sweep, and one asks a manager."""

from contextlib import ExitStack

from tests.servers import eventually
from tests.system.browsing import assert_accessible, sign_in
from tests.system.test_import_in_browser import press

REPORT = (
    "Exam ID,Attending,MRN,DOB,Procedure Date,Indications,Polyp Count\n"
    "E1,Dr A,00712345,03/24/1950,03/02/2026,Screening,2\n"
    "E2,Dr A,00754321,05/17/1961,03/02/2026,ZQ7,0\n"
)
JARS = (
    "MRN,Received,Jar,Specimen,Diagnosis\n"
    "712345,2026-03-04,A,Cecum,Tubular adenoma\n"
    "712345,2026-03-04,B,Rectum,Zorblax of Mrs SECRET\n"
)


def test_a_nights_files_import_themselves_and_leave_no_patient_behind(fresh, tmp_path, page):
    for name, content in {"Reports": REPORT, "Laboratory": JARS}.items():
        (folder := tmp_path / name).mkdir()
        (folder / "night.csv").write_text(content)
        made = fresh.run("source", name, "--site", "North", "--folder", name, "--join-by-patient")
        assert made.returncode == 0, made.stderr
    with fresh.spawn("sweep") as sweep, ExitStack() as ending, fresh.serving():
        ending.callback(sweep.kill)
        api = fresh.add_user("manager", "manager", "North")
        sign_in(page, fresh, "manager")

        def shows(address, text):
            page.goto(fresh.url + address)
            return text in page.content()

        eventually(lambda: shows("/sources/2/", "2 without a procedure"), "jars", every_s=2)
        assert shows("/sources/", "One needs a decision")
        assert_accessible(page)
        page.get_by_role("link", name="Reports").click()
        assert_accessible(page)
        page.get_by_role("link", name="A file needs a decision").click()
        assert_accessible(page)
        press(page, "Open its preview")
        page.get_by_label("ZQ7").select_option("Surveillance")
        press(page, "Update the preview")
        press(page, "Import")

        assert shows("/waiting/diagnoses/", "Zorblax of Mrs SECRET")
        press(page, "Serrated lesion")
        found = api.get("procedures/").json()["results"]
        read = [(p["age"], p["indication"], p["adenomas"], p["serrated_lesions"]) for p in found]
        assert read == [(75, "screening", 1, 1), (64, "surveillance", None, None)]
        assert shows("/import/rules/", "tubular adenoma")
        assert_accessible(page)
        stored = b"".join(path.read_bytes() for path in fresh.data.rglob("*") if path.is_file())
    for secret in ("712345", "754321", "1950-03", "24/1950", "SECRET"):
        assert secret.encode() not in stored
        assert secret not in fresh.log
    assert "Traceback" not in fresh.log
