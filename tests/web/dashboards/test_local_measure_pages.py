"""Defining, changing and deleting a local measure."""

from html import unescape

import pytest

from colonoq_web.accounts.models import AccessEntry
from colonoq_web.audit.local_measures import MOST_MEASURES
from colonoq_web.procedures.models import LocalMeasure, Procedure
from tests.web import factories


@pytest.fixture
def admin_pages(admin):
    return factories.signed_in(admin)


def save(pages, name, at="new", **fields):
    fields = {"name": name, "higher_is_better": "False", "target": "0.5", **fields}
    return pages.post(f"/admin/measures/{at}/", fields)


def test_a_key_and_its_answers_survive_a_change_of_name(admin_pages, api):
    assert "no local measure yet" in admin_pages.get("/admin/measures/").text
    assert save(admin_pages, " Bleeding \u200b<b>after</b> ").status_code == 302
    measure = LocalMeasure.objects.get()
    assert (measure.name, measure.higher_is_better) == ("Bleeding <b>after</b>", False)
    assert "<b>after" not in admin_pages.get("/admin/measures/").text
    factories.procedure(measures={measure.key: True})
    assert save(admin_pages, "Bleed", measure.pk, target="2").status_code == 302
    figure = api.get("/api/v1/sites/").json()["results"][0][measure.key]
    assert (figure["label"], figure["n"], figure["target"]) == ("Bleed", 1, 0.02)
    assert AccessEntry.objects.filter(detail__contains="Bleed, with a target of at most 2%")


def test_names_in_any_script_get_keys_of_their_own(admin_pages, api):
    names = ["مضاعفات", "盲肠拍照", "Überwachung __ korrekt", "State", "contains", "x" * 60]
    assert [save(admin_pages, name).status_code for name in names] == [302] * len(names)
    keys = [each.key for each in LocalMeasure.objects.all()]
    factories.procedure(measures=dict.fromkeys(keys, True))
    [found] = api.get("/api/v1/physicians/").json()["results"]
    assert [(found[key]["label"], found[key]["value"]) for key in keys] == [(n, 1) for n in names]


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"name": "COMPLICATION?"}, "could not tell this name from “Complication”"),
        ({"name": "adr"}, "has this indicator already"),
        ({"name": "Polyp detection rate"}, "has this indicator already"),
        ({"name": "Cecum reached"}, "as something else"),
        ({"name": "Fellow"}, "as something else"),
        ({"name": "???"}, "a letter or a digit"),
        ({"target": "101"}, "less than or equal to 100"),
        ({"target": "nan"}, "Enter a number"),
        ({"higher_is_better": ""}, "required"),
    ],
)
def test_a_refusal_says_why_and_keeps_what_was_typed(admin_pages, fields, error):
    save(admin_pages, "Complication")
    fields = {"name": "Perforation", **fields}
    text = unescape(save(admin_pages, **fields).text)
    assert error in text
    assert f'value="{fields["name"]}"' in text
    assert LocalMeasure.objects.count() == 1


def test_their_number_is_limited(admin_pages):
    for number in range(MOST_MEASURES):
        save(admin_pages, f"Item {number}")
    assert f"There can be {MOST_MEASURES}" in save(admin_pages, "One more").text
    assert save(admin_pages, "Renamed", LocalMeasure.objects.first().pk).status_code == 302
    assert LocalMeasure.objects.count() == MOST_MEASURES


def test_deleting_asks_first_and_leaves_nothing_to_inherit(admin_pages):
    save(admin_pages, "Complication")
    save(admin_pages, "Perforation")
    measure, other = LocalMeasure.objects.all()
    stored = factories.procedure(measures={measure.key: False, other.key: True})
    untouched = factories.procedure(measures={other.key: False})
    url = f"/admin/measures/{measure.pk}/delete/"
    assert "1 procedure has an answer" in admin_pages.get(url).text
    assert "Nothing has been deleted" in admin_pages.post(url).text
    assert LocalMeasure.objects.count() == 2
    assert "with 1 answer" in admin_pages.post(url, {"agreed": "on"}, follow=True).text
    after, same = Procedure.objects.order_by("pk")
    assert (after.measures, same.measures) == ({other.key: True}, {other.key: False})
    assert after.updated_at > stored.updated_at
    assert same.updated_at == untouched.updated_at
    save(admin_pages, "Complication")
    assert LocalMeasure.objects.get(name="Complication").key != measure.key
