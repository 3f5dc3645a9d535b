"""The moments that a physician is led to, and the comparison with their own past."""

from datetime import date
from html import unescape

import pytest
from django.utils import timezone

from colonoq_web.accounts.access_log import ids_in
from colonoq_web.accounts.models import AccessEntry
from colonoq_web.analysis.models import Extraction
from colonoq_web.analysis.scoring.marks import add_mark
from colonoq_web.audit.advice.suggestion import Suggestion, Topic
from colonoq_web.audit.checks.reviewing import seen_by
from colonoq_web.audit.checks.sampling import draw_sample
from colonoq_web.audit.selection import Selection
from colonoq_web.dashboards.physician_pages.moments import moments_of
from colonoq_web.operations.models import Expiry
from colonoq_web.procedures.models import LocalMeasure, Video
from tests.web import factories
from tests.web.audit.test_suggestion import SOUND, change, work
from tests.web.dashboards.test_report_card import card_of, read, signed_in_as, words_in


def page_of(client, query=None):
    return client.get(card_of().removesuffix("report.pdf"), query)


def moments_on(client):
    return page_of(client).context["moments"]


def filmed(*scripts, **fields):
    return factories.procedure(
        *scripts, **{**SOUND, "polyps": 0, "withdrawal_start_s": 5, **fields}
    )


@pytest.fixture
def pair():
    """One with a poor view from 0:40, in its second part, and one that is clear from 0:07."""
    poor = filmed("P" * 5 + "G" * 25, "G" * 10 + "P" * 20 + "G" * 5 + "P" * 8 + "G" * 20)
    return poor, filmed("G" * 5 + "PP" + "G" * 80)


def test_a_moment_opens_the_player_on_the_clock_of_all_parts(pair):
    client, (poor, clear) = signed_in_as("Dr A"), pair
    worst, best = moments_on(client)
    assert (worst.procedure, worst.url) == (poor, f"/procedures/{poor.pk}/?t=40#review")
    assert worst.picture == f"/videos/{poor.videos.get(position=2).pk}/pictures/20.jpg"
    assert "the view is poor for 20 seconds" in worst.sentence
    assert (best.procedure, best.is_best, best.time) == (clear, True, "0:07")
    assert f'<img src="{worst.picture}"' in page_of(client).text
    assert client.get(worst.url).status_code == 200


def test_time_on_a_polyp_is_not_shown_as_a_fault(pair, pages, manager):
    add_mark(user=manager, procedure=pair[0], kind="treatment", start_s=38, end_s=61)
    assert moments_on(pages)[0].time == "1:05"


def test_short_withdrawals_are_shown_from_their_start_and_beside_a_long_one(pages):
    work(withdrawal_min=5)
    short, shorter, long = filmed("G" * 185), filmed("G" * 125), filmed("G" * 545)
    filmed("G" * 65, polyps=1), filmed("G" * 65, cecum_reached=False), filmed("G" * 65, by="Dr B")
    *shown, unfilmed, best = moments_on(pages)
    assert [(each.procedure, each.time) for each in shown] == [(shorter, "0:05"), (short, "0:05")]
    assert shown[0].sentence.startswith("It took 2.0 minutes")
    assert unfilmed.sentence == "The report gives 5.0 minutes, and no polyp."
    assert (unfilmed.no_picture, unfilmed.time) == ("There is no video.", "")
    assert (best.procedure, best.is_best) == (long, True)


@pytest.mark.parametrize(
    ("fields", "said"),
    [({"cecum_reached": False}, "was not reached"), ({"bbps": 3}, "scored 3 of 9")],
)
def test_a_failure_in_the_report_is_shown_by_a_procedure_that_has_it(pages, fields, said):
    work()
    change(90, **fields)
    failed, sound = filmed("G" * 70 + "P" * 9, **fields), filmed("G" * 90)
    first, *others, best = moments_on(pages)
    assert (first.procedure, best.procedure) == (failed, sound)
    assert all(said in each.sentence for each in (first, *others))


def test_a_parked_scope_is_shown_where_it_rests(manager):
    parked, moving = filmed("G" * 25 + "F" * 9 + "P" * 20 + "G" * 90), filmed("G" * 90)
    own = Selection(manager, physician=parked.physician)
    first, best = moments_of(own, Suggestion(Topic.PARKED, "", ""))
    assert (first.procedure, first.time, best.procedure) == (parked, "0:25", moving)
    assert "rests on one view for 9 seconds" in first.sentence


def test_low_detection_without_any_video_says_so(pages):
    work(45)
    assert "No recording in this period shows it" in page_of(pages).text


def delete_pictures(procedure):
    Expiry.objects.create(video=procedure.videos.first(), pictures_at=timezone.now())


def uncheck_pictures(procedure):
    Extraction.objects.filter(video__procedure=procedure).update(pictures_version=0)


@pytest.mark.parametrize(
    ("withhold", "why"), [(delete_pictures, "deleted"), (uncheck_pictures, "being checked")]
)
def test_no_picture_is_offered_that_cannot_be_shown(pair, pages, withhold, why):
    withhold(pair[0])
    page = page_of(pages)
    worst, best = page.context["moments"]
    assert why in worst.no_picture
    assert (worst.url, worst.time) == (pair[0].get_absolute_url(), "0:40")
    assert (page.text.count("/pictures/"), best.picture in page.text) == (1, True)


def test_videos_that_can_still_be_watched_come_first(pair, pages):
    delete_pictures(pair[0])
    milder = filmed("G" * 70 + "P" * 9 + "G", polyps=1)
    assert [each.procedure for each in moments_on(pages)] == [milder, *pair]


def test_lost_features_cost_the_second_but_not_the_page(pair, pages):
    Video.objects.filter(procedure=pair[0]).first().extraction.features.unlink()
    assert moments_on(pages)[0].sentence.endswith("The withdrawal starts here.")


def test_who_may_not_watch_gets_times_and_no_picture(pair):
    page = page_of(factories.signed_in(factories.user("integration", "North"))).text
    assert "at 0:40" in page
    assert "/pictures/" not in page
    assert "Watch from" not in page


@pytest.mark.parametrize("public_url", ["", "https://colonoq.example.org"])
def test_a_card_has_references_times_and_links_but_no_picture(pair, pages, settings, public_url):
    settings.PUBLIC_URL = public_url
    response = pages.get(card_of())
    assert f"{pair[0].reference} 2026-03-02 0:40 A poor view." in words_in(response)
    sheets = read(response).pages
    assert not [image for sheet in sheets for image in sheet.images]
    links = [each["/A"]["/URI"] for sheet in sheets for each in sheet.annotations or ()]
    assert set(links) == {public_url + each.url for each in moments_on(pages) if public_url}


@pytest.mark.parametrize(
    "address", ["/physicians/{}/", "/physicians/{}/report.pdf", "/report-cards.zip"]
)
def test_whoever_is_shown_a_moment_is_logged_and_is_no_blind_reviewer(
    pair, pages, manager, address
):
    unshown = filmed("G" * 70, polyps=1)
    ids = [each.pk for each in (*pair, unshown)]
    assert seen_by(manager, ids) == set()
    pages.get(address.format(factories.physician().pk)).getvalue()
    listed = AccessEntry.objects.exclude(detail__contains="figures of").get()
    assert ids_in(listed.procedure_set) == ids[:2]
    assert seen_by(manager, ids) == set(ids[:2])


def test_no_moment_is_of_a_procedure_that_awaits_a_blind_review(pair, pages, manager):
    for extraction in Extraction.objects.all():
        extraction.review_copy.touch()
    sample = draw_sample(Selection(manager), size=2)
    assert moments_on(pages) == []
    sample.reviews.update(answered_at=timezone.now())
    assert len(moments_on(pages)) == 2


def test_the_period_stands_beside_the_one_before(pages):
    work(45, performed_on=date(2025, 11, 3), withdrawal_min=5)
    work(150, performed_on=date(2026, 2, 2), withdrawal_min=7)
    quarter = {"from": "2026-01-01", "to": "2026-03-31"}
    page, card = page_of(pages, quarter), words_in(pages.get(card_of(), quarter))
    changes = {each.figure.key: each.change_text for each in page.context["compared"]}
    assert (changes["adr"], changes["cecal_intubation"]) == ("clearly better", "no clear change")
    said = "was 7.00 minutes in Jan to Mar 2026, and 5.00 in Oct to Dec 2025: clearly better."
    assert said in page.text
    assert said in card
    assert "ADR 15.0% n = 300 50.0% n = 300 Clearly better" in card


@pytest.mark.slow
def test_many_local_measures_with_long_names_fit_the_page_and_the_cards(pages):
    names = [f"<b>{number:02} {'Complication ' * 4}".strip() for number in range(40)]
    keys = [
        LocalMeasure.objects.create(name=n, target=1, higher_is_better=False).key for n in names
    ]
    sound = dict.fromkeys(keys, False)
    work(performed_on=date(2025, 3, 2), measures=sound)
    work(measures=sound | {keys[-1]: True})
    work(by="Dr B", measures=sound)
    page = page_of(pages)
    assert "<b>" not in page.text
    assert all(name in unescape(page.text) for name in names)
    unfolded = page.context["compared"]
    assert (len(unfolded), unfolded[-1].figure.label) == (11, names[-1])
    assert unfolded[-1].change_text == "clearly worse"
    assert "counts against this measure" in page.context["moments"][0].sentence
    for address in (card_of(), f"/sites/{factories.site().pk}/report.pdf"):
        words = words_in(pages.get(address, {"trend": keys[-1]}))
        assert all(name in words for name in names)
        assert words.count("▲ Above target") == 1
