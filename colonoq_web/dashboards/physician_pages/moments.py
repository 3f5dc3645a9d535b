"""The few moments in a physician's own videos that show what their suggestion speaks of."""

from dataclasses import dataclass

from django.urls import reverse

from colonoq_web.analysis.models import Score
from colonoq_web.analysis.scoring.clock import ProcedureClock
from colonoq_web.analysis.scoring.review import format_clock, longest_stretch
from colonoq_web.audit.advice.examples import TIMED_BY_VIDEO, examples_of
from colonoq_web.audit.advice.suggestion import Suggestion, Topic
from colonoq_web.audit.attention import counted
from colonoq_web.audit.periods import Period, during
from colonoq_web.audit.selection import Selection
from colonoq_web.dashboards.common.filters import link, narrowed
from colonoq_web.dashboards.common.tables import Cell, Table, simple_table
from colonoq_web.operations.models import Expiry
from colonoq_web.operations.retention import pictures_are_gone
from colonoq_web.procedures.models import Procedure

# The part of a withdrawal that shows each topic. The others are seen from its start.
_PARTS = dict.fromkeys(
    (Topic.POOR_VIEW, Topic.PREPARATION, Topic.DETECTION, Topic.NOTHING, Topic.TOO_LITTLE), "poor_s"
) | {Topic.PARKED: "parked_s"}
_VIEWS = {
    "clear_s": "the wall stays in clear view",
    "poor_s": "the view is poor",
    "parked_s": "the scope rests on one view",
}
_SPENT = {
    "clear_s": "clear inspection",
    "poor_s": "blurred, smeared or against the wall",
    "parked_s": "parked",
}
_TITLES = {
    Topic.WITHDRAWAL: "A short withdrawal",
    Topic.PARKED: "A parked scope",
    Topic.CECUM: "Cecum not reached",
    Topic.PREPARATION: "Inadequate preparation",
    Topic.DETECTION: "Little clear inspection",
    Topic.LOCAL: "A recent case",
}


@dataclass(frozen=True)
class Moment:
    procedure: Procedure
    page: str  # its address, with the filters
    title: str
    sentence: str
    is_best: bool
    start_s: float | None = None  # on the clock of all its parts
    picture: str = ""  # its address
    no_picture: str = ""  # why there is none

    @property
    def time(self) -> str:
        return "" if self.start_s is None else format_clock(self.start_s)

    @property
    def url(self) -> str:
        if not self.picture:
            return self.page
        return narrowed(self.page, "t", f"{self.start_s:g}") + "#review"


def moments_of(
    selected: Selection, suggestion: Suggestion, over: Period | None = None
) -> list[Moment]:
    """The same whoever asks. A page shows their pictures only to those who may watch."""
    selection = during(selected, over) if over else selected
    expired = Expiry.objects.filter(
        video__procedure__physician=selection.physician, pictures_at__isnull=False
    )
    examples = examples_of(
        selection, suggestion, expired.values_list("video__procedure", flat=True)
    )
    wanted = [(pk, False) for pk in examples.showing]
    wanted += [(examples.best, True)] if examples.best else []
    visible = selection.procedures().select_related("score", "site")
    found = visible.in_bulk([pk for pk, _ in wanted])
    return [
        _moment(selected, found[pk], suggestion.topic, is_best=best)
        for pk, best in wanted
        if pk in found
    ]


def _moment(selection: Selection, procedure: Procedure, topic: Topic, *, is_best: bool) -> Moment:
    page = link(selection, "procedure", procedure.pk)
    title = "One of your best" if is_best else _TITLES.get(topic, "A poor view")
    score: Score | None = getattr(procedure, "score", None)
    fact, clock = _fact(procedure, score, topic, is_best=is_best), ProcedureClock(procedure)
    if score is None or not clock.parts:
        why = "The video has not been analysed." if clock.parts else "There is no video."
        return Moment(procedure, page, title, fact, is_best, no_picture=why)
    part = "clear_s" if is_best else _PARTS.get(topic)
    start_s, picture_s = score.withdrawal_start_s, score.withdrawal_start_s
    if part and (stretch := longest_stretch(clock, part)):
        start_s, picture_s = stretch.start_s, stretch.picture_s
        seconds = counted(max(round(stretch.end_s - start_s), 1), "second")
        here = f"From here, {_VIEWS[part]} for {seconds}."
    elif score.withdrawal_source == "whole_recording":
        picture_s, here = (start_s + score.withdrawal_end_s) / 2, "The recording starts here."
    else:
        marked = score.withdrawal_source in ("mark", "typed")
        here = f"The withdrawal starts {'' if marked else 'about '}here."
    picture, why = "", _why_unwatchable(clock)
    if not why:
        video, offset_s = clock.locate(picture_s + 1e-3)
        picture = reverse("picture", args=[video.pk, int(offset_s)])
    return Moment(procedure, page, title, f"{fact} {here}".strip(), is_best, start_s, picture, why)


def _why_unwatchable(clock: ProcedureClock) -> str:
    """As on the procedure's page, whose player needs every part."""
    if any(map(pictures_are_gone, clock.parts)):
        return "The video has been deleted."
    if not all(hasattr(p, "extraction") and p.extraction.pictures_are_checked for p in clock.parts):
        return "The video is being checked for patient details."
    return ""


def _fact(procedure: Procedure, score: Score | None, topic: Topic, *, is_best: bool) -> str:
    """What makes the procedure an example."""
    if topic == Topic.WITHDRAWAL:
        if score and score.comparable and score.withdrawal_source in TIMED_BY_VIDEO:
            return f"It took {score.withdrawal_s / 60:.1f} minutes, and found no polyp."
        reported = procedure.withdrawal_min  # It may have been cleared since it was chosen.
        return f"The report gives {reported:.1f} minutes, and no polyp." if reported else ""
    if topic == Topic.CECUM:
        return f"The report says that the cecum was {'' if is_best else 'not '}reached."
    if topic == Topic.PREPARATION:
        if procedure.bbps is None or (procedure.bbps >= 6 and not is_best):
            return "A segment's preparation scored under 2."
        return f"The preparation scored {procedure.bbps:g} of 9."
    if topic == Topic.LOCAL:
        return "It counts against this measure."
    if score is None or score.clear_s is None:  # Its video went after it was chosen.
        return ""
    part = "clear_s" if is_best or topic == Topic.DETECTION else _PARTS[topic]
    minutes = f"{getattr(score, part) / 60:.1f} of its {score.withdrawal_s / 60:.1f} minutes"
    return f"{minutes} were {_SPENT[part]}."


def moments_table(moments: list[Moment]) -> Table:
    rows = [
        [
            Cell(each.procedure.reference, each.url),
            each.procedure.performed_on,
            each.procedure.site.name,
            each.time or None,
            f"{each.title}. {each.sentence}",
        ]
        for each in moments
    ]
    return simple_table("review", "Moments", ("Reference", "Date", "Site", "Time", "Why"), rows)
