"""Every physician's card in one download."""

import io
import re
from datetime import date
from zipfile import BadZipFile, ZipFile

import pytest
from pypdf import PdfReader

from colonoq_web.accounts.access_log import ids_in
from colonoq_web.accounts.models import AccessEntry
from colonoq_web.procedures.models import Procedure
from tests.web import factories
from tests.web.dashboards.test_report_card import add_results, card_of, signed_in_as, words_in

ADDRESS = "/report-cards.zip"
MARCH = {"from": "2026-03-01", "to": "2026-03-31"}


def cards_in(content):
    archive = ZipFile(io.BytesIO(content))
    assert len(set(map(str.casefold, archive.namelist()))) == len(archive.namelist())
    sheets = {name: PdfReader(archive.open(name)).pages for name in archive.namelist()}
    return {
        name: " ".join(" ".join(each.extract_text() for each in own).split())
        for name, own in sheets.items()
    }


@pytest.mark.slow
def test_each_is_the_card_that_would_be_handed_over(pages):
    names = [f"Dr {letter}x" for letter in "ABCDEF"]
    for more, name in enumerate(names):
        add_results(name, 5 + 3 * more, 25)
    add_results("Dr April", 1, 1, performed_on=date(2026, 4, 1))
    add_results("Dr South", 1, 1, at="South")
    response = pages.get(ADDRESS, MARCH)
    assert "report-cards-from-2026-03-01-to-2026-03-31.zip" in response["Content-Disposition"]
    entry, cards = AccessEntry.objects.get(), cards_in(response.getvalue())
    assert (entry.action, len(ids_in(entry.procedure_set))) == ("exported", 225)
    for name, words in zip(names, cards.values(), strict=True):
        assert words == words_in(pages.get(card_of(name), MARCH))
        assert [each for each in names if each in words] == [name]
    assert words == words_in(signed_in_as(name).get(card_of(name), MARCH))


@pytest.mark.slow
def test_file_names_are_safe_and_distinct_and_say_what_is_simulated(pages, settings):
    settings.SIMULATED = True
    names = ["../../x", "x", "X?", "***", "𠮷" * 100, "𠮷" * 99]
    for name in names:
        factories.procedure(by=name)
    response = pages.get(ADDRESS)
    cards = cards_in(response.getvalue())
    assert len(cards) == len({factories.physician(name) for name in names}) > 4
    assert "simulated" in response["Content-Disposition"]
    for name, words in cards.items():
        assert re.fullmatch(r"colonoq-simulated-report-card-[\w-]+\.pdf", name)
        assert len(name.encode()) <= 255
        assert "Simulated data" in words


def test_cards_are_sent_one_by_one_and_are_all_of_one_moment(pages):
    add_results("Dr A", 1, 1)
    add_results("Dr B", 1, 1)
    pieces = iter(pages.get(ADDRESS).streaming_content)
    first = next(pieces)
    with pytest.raises(BadZipFile):
        ZipFile(io.BytesIO(first))
    Procedure.objects.all().delete()
    cards = cards_in(first + b"".join(pieces))
    assert ["over 2 procedures" in words for words in cards.values()] == [True, True]


def test_only_who_may_compare_gets_them_and_an_empty_period_says_so(pages):
    add_results("Dr A", 1, 1)
    assert signed_in_as("Dr A").get(ADDRESS).status_code == 403
    assert pages.get(ADDRESS, {"site": "South"}).status_code == 404
    empty = pages.get(ADDRESS, {"to": "2020-01-01"}, follow=True)
    assert empty.redirect_chain == [("/?to=2020-01-01", 302)]
    assert "there is no report card" in empty.text
