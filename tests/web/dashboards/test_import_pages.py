import os

import pytest
from django.apps import apps
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from colonoq_web.importing import sheet
from colonoq_web.procedures.models import Procedure
from tests.web import factories
from tests.web.importing.tables import BASIC, CLEAN, WITHOUT_ZEROS, stored, workbook

WITH_PATIENT = [[*BASIC.split(","), "Patient"], ["1", "North", "Dr A", "2025-03-14", "SECRET"]]


def upload(client, content, **fields):
    content = content.encode() if isinstance(content, str) else content
    return client.post("/import/", {"file": SimpleUploadedFile("table", content), **fields})


def confirm(client, url, **answers):
    digest = client.get(url).context["plan"].digest()
    return client.post(url, {"action": "import", "digest": digest, **answers}, follow=True)


@pytest.fixture
def lingering(settings):
    return lambda: list(settings.FILE_UPLOAD_TEMP_DIR.iterdir())


def test_other_columns_are_never_shown_or_stored(pages, lingering):
    url = upload(pages, workbook(Data=WITH_PATIENT)).url
    assert "SECRET" not in pages.get(url).text
    assert stored() == []
    assert "Imported: 1 new" in confirm(pages, url).text
    assert "SECRET" not in repr([list(model.objects.values()) for model in apps.get_models()])
    assert lingering() == []
    assert pages.get(url).status_code == 404


def test_a_table_is_its_uploaders_alone(pages, admin):
    url = upload(pages, CLEAN).url
    other = factories.signed_in(admin)
    assert other.get(url).status_code == 404
    assert other.post(url, {"action": "discard"}).status_code == 404
    assert pages.get(url).status_code == 200


@pytest.mark.parametrize("end", ["discarded", "an hour old", "unreadable"])
def test_a_table_does_not_linger(pages, lingering, end):
    upload(pages, CLEAN)
    url = upload(pages, b"PK\x03\x04 broken" if end == "unreadable" else CLEAN).url
    if end == "discarded":
        pages.post(url, {"action": "discard"})
    if end == "an hour old":
        for path in lingering():
            os.utime(path, (0, 0))
    pages.get(url)
    assert lingering() == []


def test_a_large_upload_is_taken_but_only_with_its_csrf_token(manager, lingering):
    client = Client(enforce_csrf_checks=True)
    client.force_login(manager)
    content = CLEAN + " " * 3_000_000
    assert upload(client, content).status_code == 403
    assert lingering() == []
    client.get("/import/")
    url = upload(client, content, csrfmiddlewaretoken=client.cookies["csrftoken"].value).url
    assert "Ready to import: 2 new" in client.get(url).text


def test_too_large_an_upload_is_refused(pages, monkeypatch, lingering):
    monkeypatch.setattr(sheet, "MOST_BYTES", 10)
    assert upload(pages, "x" * 20_000).status_code == 413
    assert lingering() == []


def test_only_what_was_previewed_is_written(pages):
    url = upload(pages, CLEAN).url
    answer = confirm(pages, url, **{"column:polyps": "-"})
    assert "the preview has changed" in answer.text
    assert stored() == []
    confirm(pages, url)
    assert stored("polyps") == [(None,), (None,)]
    confirm(pages, upload(pages, CLEAN).url)
    assert stored("polyps") == [(2,), (3,)]


def test_a_sheet_can_be_chosen_and_changed(pages):
    second = [WITH_PATIENT[0], ["2", *WITH_PATIENT[1][1:]]]
    url = upload(pages, workbook(One=WITH_PATIENT, Two=second)).url
    assert "Several sheets" in pages.get(url).text
    for name in ("One", "Two"):
        pages.post(url, {"sheet": name}, follow=True)
    confirm(pages, url)
    assert stored("reference") == [("2",)]


def test_changes_show_the_stored_value(pages):
    factories.procedure(reference="0042", by="Dr C", polyps=5)
    url = upload(pages, CLEAN).url
    lines = pages.post(url, {"physician_and_date": "replace"}, follow=True).context["first_changes"]
    assert (2, "0042", "Physician", "Dr C", "Dr Ä") in lines
    assert (2, "0042", "Polyps", "5", "2") in lines
    assert Procedure.objects.get().polyps == 5


def test_all_errors_can_be_downloaded(pages):
    url = upload(pages, BASIC + "".join(f"\n{n},North,Dr A,soon" for n in range(30))).url
    assert "These are the first 20" in pages.get(url).text
    assert len(pages.get(url, {"format": "csv"}).text.splitlines()) == 31


def test_the_preview_asks_what_an_empty_count_means(pages):
    url = upload(pages, WITHOUT_ZEROS).url
    assert "Does empty mean none, or unknown?" in confirm(pages, url).text
    assert stored() == []
    pages.post(url, {"empty_means:polyps": "none", "empty_means:adenomas": "none"})
    assert "Imported: 12 new" in confirm(pages, url).text
    assert stored("polyps", "adenomas", "serrated_lesions")[1:3] == [(1, 0, None), (0, 0, None)]


UNTIDY = "Nr,site,physician,date,sex\n1,North,Dr Ä,01/02/2025,2\n2,North,Dr B,03/04/2025,1\n"
ANSWERS = {"column:nr": "reference", "date_order": "mdy", "sex:2": "female", "sex:1": "male"}


def test_choices_last_into_the_corrected_file(pages, lingering):
    url = upload(pages, UNTIDY.replace("03/04", "03/44").encode("cp1252")).url
    pages.post(url, {"encoding": "windows-1252"})
    assert pages.post(url, {"action": "correct", **ANSWERS}).url == "/import/"
    confirm(pages, upload(pages, UNTIDY).url)
    found = stored("physician__name", "performed_on__month", "sex")
    assert (found, lingering()) == ([("Dr Ä", 1, "female"), ("Dr B", 3, "male")], [])


def test_a_rewritten_column_does_not_keep_its_unit(pages):
    content = f"{BASIC},withdrawal\n1,North,Dr A,2025-03-14,390"
    pages.post(upload(pages, content).url, {"withdrawal_unit": "seconds"})
    confirm(pages, upload(pages, content.replace("390", "6.5")).url)
    assert stored("withdrawal_min") == [(6.5,)]


def test_choices_do_not_last_into_another_file(pages):
    pages.post(upload(pages, UNTIDY).url, ANSWERS)
    another = UNTIDY.replace("\n1,", "\n3,").replace("\n2,", "\n4,")
    choices = pages.get(upload(pages, another).url).context["plan"].choices
    assert (choices.date_order, choices.values) == ("", {})


def test_the_first_import_can_name_its_site(admin):
    client = factories.signed_in(admin)
    url = upload(client, "reference,physician,date\n1,Dr A,2025-03-14").url
    assert 'name="new_site"' in client.get(url).text
    client.post(url, {"site": "", "new_site": " Riverside "})
    confirm(client, url, site="Riverside", new_site="")
    assert stored("site__name") == [("Riverside",)]


def test_the_preview_asks_each_question_and_takes_its_answer(admin):
    factories.procedure(reference="1")
    client = factories.signed_in(admin)
    rows = "\n1,North,Dr B,2025-03-14,210\n2,North Annex,Dr A,2025-03-14,240"
    url = upload(client, f"{BASIC},withdrawal{rows}").url
    for name, answer in {
        "withdrawal_unit": "seconds",
        "site:north annex": "North Annex",
        "physician_and_date": "replace",
        "namesake:dr a": "another",
    }.items():
        page = client.get(url).text
        assert (
            f'<option value="{answer}">'
            in page.partition(f'name="{name}"')[2].partition("</select>")[0]
        )
        client.post(url, {name: answer})
    confirm(client, url)
    assert stored("physician__name", "withdrawal_min") == [("Dr B", 3.5), ("Dr A (North Annex)", 4)]
