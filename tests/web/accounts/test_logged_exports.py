"""An entry says which procedures left."""

import csv
import io
from datetime import date

import numpy as np
import pytest

from colonoq_web.accounts.access_log import ProcedureSet, ids_in, sets_holding
from colonoq_web.accounts.models import AccessEntry, ProcedureBlock
from colonoq_web.procedures.models import Procedure
from tests.web import factories

MARCH = {"from": "2026-03-01", "to": "2026-03-31"}


@pytest.fixture
def unit():
    """The ids of each kind. A manager of North sees the first three."""
    kinds = {
        "A": {},
        "B": {"by": "Dr B"},
        "April": {"performed_on": date(2026, 4, 1)},
        "South": {"at": "South"},
    }
    made = {kind: [] for kind in kinds}
    for polyps in range(2):
        for kind, fields in kinds.items():
            procedure = factories.procedure("GG", polyps=polyps, withdrawal_start_s=0, **fields)
            made[kind].append(procedure.pk)
    return made


def newest():
    return AccessEntry.objects.latest("pk")


def left():
    return ids_in(newest().procedure_set)


def rows_of(response):
    return list(csv.reader(io.StringIO(response.content.decode("utf-8-sig"))))[1:]


def listed_in(response):
    cells = [cell for row in rows_of(response) for cell in row]
    return sorted(Procedure.objects.filter(reference__in=cells).values_list("pk", flat=True))


def test_a_download_of_procedures_names_exactly_its_rows(pages, unit):
    of_b = {"physician": factories.physician("Dr B").pk}
    for query, expected in ((MARCH, unit["A"] + unit["B"]), (of_b, unit["B"])):
        download = pages.get("/procedures/", query | {"format": "csv"})
        assert left() == listed_in(download) == sorted(expected)
    pages.get("/procedures/", of_b | {"format": "xlsx"})
    assert newest().detail == "2 procedures: {}, {}".format(*unit["B"])
    pages.get("/procedures/", {"format": "csv", "reference": "nobody's"})
    assert (newest().action, newest().detail) == ("exported", "no procedures")
    assert pages.get("/procedures/", {"format": "pdf"}).status_code == 404
    assert left() == []


@pytest.mark.slow
def test_every_table_and_card_names_the_procedures_in_it(pages, unit):
    both, physician = sorted(unit["A"] + unit["B"]), f"/physicians/{factories.physician().pk}/"
    site = f"/sites/{factories.site().pk}/"
    of_pages = dict.fromkeys(("/", "/indicators/", "/trends/", "/data-quality/", site), both)
    of_pages[physician], with_rows = unit["A"], []
    for url, expected in of_pages.items():
        for table in pages.get(url, MARCH).context["tables"]:
            download = pages.get(url, MARCH | {"table": table, "format": "csv"})
            rows = listed_in(download)
            with_rows += [table] if rows else []
            assert left() == (rows or expected), (url, table)
            assert ("figures of" in newest().detail) != bool(rows), (url, table)
    assert with_rows == ["review"]
    for url in (physician, site):
        pages.get(f"{url}report.pdf", MARCH)
        assert (newest().action, left()) == ("exported", of_pages[url])


def test_a_sign_off_names_its_procedures_and_a_download_its_audit(pages, unit):
    url = pages.post("/audits/", MARCH | {"title": "March"}).url
    audit = f"audit {url.split('/')[-2]}"
    assert left() == sorted(unit["A"] + unit["B"])
    assert newest().detail.startswith(f"{audit}; figures of 4 procedures")
    pages.get(url, {"table": "flags", "format": "csv"})
    assert newest().detail == f"{audit}; table flags"


@pytest.mark.parametrize("route", ["physicians", "sites", "comparison"])
def test_figures_through_the_api_name_their_procedures(api, unit, route):
    api.get(f"/api/v1/{route}/", MARCH)
    assert left() == sorted(unit["A"] + unit["B"])


def test_each_page_of_the_api_is_an_entry_and_a_repeat_is_not(api, unit):
    for _ in range(2):
        url, sent = "/api/v1/procedures/?page_size=4", []
        while url:
            answer = api.get(url).json()
            url, sent = answer["next"], [*sent, [each["id"] for each in answer["results"]]]
    assert len(sent) == 2
    assert [ids_in(each.procedure_set) for each in AccessEntry.objects.order_by("pk")] == sent


def test_an_admin_finds_who_took_a_procedure_even_once_it_is_deleted(admin, pages, unit):
    pages.get("/procedures/", MARCH | {"format": "csv"})
    export, admins = newest(), factories.signed_in(admin)
    taken = Procedure.objects.get(pk=unit["B"][1])

    def found(**query):
        return list(admins.get("/admin/access-log/", query).context["page"])

    assert found(reference=taken.reference) == [export]
    taken.delete()
    assert (found(procedure=unit["B"][1]), found(procedure=unit["April"][0])) == ([export], [])
    assert f"?procedure_set={export.procedure_set}" in admins.get("/admin/access-log/").text
    numbers = rows_of(admins.get("/admin/access-log/", {"procedure_set": export.procedure_set}))
    assert [int(each) for [each] in numbers] == left() == sorted(unit["A"] + unit["B"])


def test_a_download_of_the_log_says_which_entries(admin, pages):
    pages.get(f"/procedures/{(seen := factories.procedure().pk)}/")
    pages.get("/videos/")
    last, first = rows_of(factories.signed_in(admin).get("/admin/access-log/", {"format": "csv"}))
    assert newest().detail == f"entries: 2, from {first[0]} to {last[0]}; 1 procedure: {seen}"


@pytest.mark.parametrize("count", [1, 30, 3000])
def test_a_set_gives_back_what_was_put_in_and_is_stored_once(count):
    drawn = np.random.default_rng(count).integers(1, 4100, count)
    given = [*drawn.tolist(), 1023, 1024, 2**40]
    for ids in (given, given[::-1]):
        (stored := ProcedureSet(ids)).store()
    assert ids_in(stored.digest) == sorted(set(given))
    assert ProcedureBlock.objects.count() == len({each // 1024 for each in given})
    for each in (*range(1016, 1032), *given[:10], 2**40, 2**40 + 1):
        assert sets_holding(each).exists() == (each in given)


def test_a_long_set_is_spelt_in_part():
    assert str(ProcedureSet([9, 2, 1, 3, 7, 7])) == "5 procedures: 1-3, 7, 9"
    assert str(ProcedureSet(range(1, 20, 2))).endswith("17, 19")
    assert str(ProcedureSet(range(1, 2001, 2))).endswith("17, 19, ...")
