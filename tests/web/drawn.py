"""Procedures that can be drawn for a blind review, and a reviewer who works through the pages."""

import re

from colonoq_web.analysis.models import Score
from colonoq_web.audit.models import BlindReview
from tests.web import factories

FOOTAGE = "O" * 5 + "G" * 290 + "O" * 5


def watchable(*scripts, onsets=None, **fields):
    procedure = factories.procedure(*scripts or [FOOTAGE], **fields)
    for video in procedure.videos.all():
        video.extraction.review_copy.touch()
    Score.objects.filter(pk=procedure.pk).update(spotted_onsets=onsets)
    return procedure


def draw(pages, size=30, **filters):
    return pages.post("/checks/samples/", {"size": size, **filters}, follow=True)


def take(pages, **fields):
    """The review that the blind page then shows, if any."""
    shown = pages.post("/checks/review/next/", fields, follow=True).text
    number = re.search(r'name="review" value="(\d+)"', shown)
    return number and BlindReview.objects.get(pk=number[1])


def send(pages, review, start_s="1:00", end_s="4:55", **fields):
    fields = {"review": review.pk, "start_s": start_s, "end_s": end_s, **fields}
    if not fields.keys() & {"onsets", "polyps_unclear"}:
        fields["no_polyp"] = "on"
    return pages.post("/checks/review/", fields, follow=True)
