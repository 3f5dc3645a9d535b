"""What there is to learn from: procedures' polyps for a model of Q, and videos for an encoder."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet, TextField
from django.db.models.functions import Cast

from colonoq_web.accounts import access_log
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import (
    Dismissal,
    JobKind,
    MarkKind,
    Score,
    StoredEncoder,
    StoredModel,
)
from colonoq_web.analysis.scoring.active_model import active_model, awaits_rescoring, own_encoder_of
from colonoq_web.analysis.scoring.clock import ProcedureClock
from colonoq_web.analysis.videos.parts import has_footage
from colonoq_web.procedures.models import Procedure, Video
from inference.features import Features, load_features
from inference.heads.episodes import Span
from inference.quality.marked import MarkedProcedure, shortfall
from inference.quality.score import SCORING_RULE
from inference.training.self_supervised.footage import VideoFootage

# A score has an inspection Q_offline exactly when its marks are complete and fit its parts.
_OFFERED = Q(comparable=True) | Q(inspection_q_offline__isnull=False)
# Far more than a fit needs. Counting all of a large unit's would make a page slow.
MOST_COUNTED = 2000
_MOSTLY_ENOUGH = 300

IRRECONCILABLE = "Procedures left out because their polyp count does not fit the video"


def _usable(encoder: StoredEncoder | None = None) -> QuerySet[Score]:
    """Every polyp is placed: by marks alone, or with episodes in a known withdrawal."""
    own = Video.objects.filter(procedure=OuterRef("procedure"), copy=None)
    earlier_copies = Video.objects.filter(
        procedure__isnull=False, fingerprint=OuterRef("fingerprint"), pk__lt=OuterRef("pk")
    )
    copies = Video.objects.filter(Exists(earlier_copies), procedure=OuterRef("procedure"))
    scores = Score.objects.filter(_OFFERED, episodes__isnull=False).order_by("pk")
    scores = scores.filter(Exists(own.filter(extraction__isnull=False)), ~Exists(copies))
    if encoder is None:
        return scores
    embedded = encoder.embeddings.filter(extraction__video=OuterRef("pk"))
    return scores.filter(~Exists(own.filter(~Exists(embedded))))


def irreconcilable() -> QuerySet[Score]:
    """Those that a fit would use, if their polyp count agreed with what the spotter saw."""
    counted = Score.objects.filter(_OFFERED, rule=SCORING_RULE, procedure__polyps__isnull=False)
    return counted.filter(episodes__isnull=True)


def placed_polyps(most: int | None = None) -> list[int]:
    """For each procedure that the active model's encoder has embedded, or for the first `most`.

    More are counted if those are too few. A fit may yet leave some out, on reading their features.
    """
    scores = _usable(own_encoder_of(active_model()))
    placed = _placed(scores[:most], ())
    return _placed(scores, ()) if len(placed) == most and shortfall(placed) else placed


def placed_polyps_once_embedded(gone: Container[int]) -> list[int]:
    return _placed(_usable(), gone)


def _placed(scores: QuerySet[Score], left_out: Container[int]) -> list[int]:
    # Counted in the text, as parsing a large unit's marks takes too long for a page.
    rows = scores.values_list("pk", Cast("marks", TextField()), Cast("episodes", TextField()))
    polyp = f'"{MarkKind.POLYP}"'
    return [
        marks.count(polyp) + episodes.count("start_s")
        for pk, marks, episodes in rows
        if pk not in left_out
    ]


def still_needed(placed: list[int] | None = None) -> str | None:
    if not (needed := shortfall(placed_polyps(MOST_COUNTED) if placed is None else placed)):
        return None
    if awaits_rescoring():
        return f"{needed} Each must first be scored again by this release."
    left_out = irreconcilable().count()
    return f"{needed} {IRRECONCILABLE}: {left_out:,}." if left_out else needed


def awaits_first_fit() -> bool:
    """Whether there is enough to fit, and nobody has yet done so here."""
    task = queue.task_of(JobKind.FIT)
    if StoredModel.objects.filter(report__isnull=False).exists() or (task and task.under_way):
        return False
    return not shortfall(placed_polyps(_MOSTLY_ENOUGH))


def marked_procedures(
    encoder: StoredEncoder | None = None, *, rivals: StoredEncoder | None = None
) -> list[MarkedProcedure]:
    """As read by `encoder`, and by the rival model's. None is the default encoder."""
    scores = list(_usable(encoder).select_related("procedure"))
    parts: dict[int | None, list[Video]] = defaultdict(list)
    changed = set()
    videos = Video.objects.filter(procedure__in=_usable().values("pk"), copy=None)
    stamps = {score.pk: score.procedure.updated_at for score in scores}
    for video in videos.select_related("extraction", "procedure"):
        assert video.procedure is not None
        parts[video.procedure_id].append(video)
        # Edited between the two queries, its marks might be on another clock than its parts.
        if video.procedure.updated_at != stamps.get(video.procedure.pk):
            changed.add(video.procedure_id)
    steady = [score for score in scores if parts[score.pk] and score.pk not in changed]
    return [_marked(score, parts[score.pk], encoder, rivals) for score in steady]


def _marked(
    score: Score, parts: list[Video], encoder: StoredEncoder | None, rivals: StoredEncoder | None
) -> MarkedProcedure:
    polyps, reported = _spans(score.marks, MarkKind.POLYP), score.procedure.polyps
    return MarkedProcedure(
        key=score.pk,
        load=_loader(parts, encoder),
        polyps=polyps,
        treatments=_spans(score.marks, MarkKind.TREATMENT),
        polyp_count=len(polyps) if reported is None else reported,
        withdrawal=(score.withdrawal_start_s, score.withdrawal_end_s) if score.comparable else None,
        load_for_rival=None if rivals == encoder else _loader(parts, rivals),
        load_by_default=_loader(parts, None) if encoder else None,
        episodes=tuple((each["start_s"], each["end_s"]) for each in score.episodes),
        spotted_onsets=score.spotted_onsets,
    )


def _spans(marks: list[dict[str, Any]], kind: str) -> tuple[Span, ...]:
    return tuple((mark["start_s"], mark["end_s"]) for mark in marks if mark["kind"] == kind)


def _loader(parts: list[Video], encoder: StoredEncoder | None) -> Callable[[], list[Features]]:
    extractions = [part.extraction for part in parts]
    paths = [e.features_by(encoder.identity) if encoder else e.features for e in extractions]
    return lambda: [
        replace(load_features(path), all_colon=part.all_colon)
        for path, part in zip(paths, parts, strict=True)
    ]


def training_footage() -> list[VideoFootage]:
    """Every analysed part of a procedure whose original is still stored; a copy counts once.

    A video's features give its crop, and which seconds are inside the body or poor views.
    """
    found: dict[str, VideoFootage] = {}
    filmed = []
    analysed = Procedure.objects.filter(videos__extraction__isnull=False).distinct()
    for procedure in analysed.order_by("pk"):
        for fingerprint, video in _parts(ProcedureClock(procedure)):
            found.setdefault(fingerprint, video)
            filmed.append(procedure.pk)
    access_log.note_procedures(filmed)
    return list(found.values())


def _parts(clock: ProcedureClock) -> Iterator[tuple[str, VideoFootage]]:
    marks = [mark for mark in clock.marks() if mark.kind != MarkKind.WITHDRAWAL]
    for part in clock.parts:
        if not (hasattr(part, "extraction") and has_footage(part)):
            continue
        start_s = clock.start_of[part.pk]
        dismissals = Dismissal.objects.filter(video=part)
        yield (
            part.fingerprint,
            VideoFootage(
                key=part.key.hex,
                path=part.original,
                features=part.extraction.features,
                marked=tuple((mark.start_s - start_s, mark.end_s - start_s) for mark in marks),
                dismissed=tuple(dismissals.values_list("start_offset_s", "end_offset_s")),
            ),
        )
