"""Working out one procedure's score from its stored features, its marks and a model."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial

from colonoq_web.analysis.models import LengthDecision, MarkKind, Score, WithdrawalLength
from colonoq_web.analysis.outages import ruling_out_an_outage
from colonoq_web.analysis.scoring import copies
from colonoq_web.analysis.scoring.active_model import (
    NotEmbeddedError,
    activated_models,
    model_of,
    timeline_by,
)
from colonoq_web.analysis.scoring.clock import ProcedureClock, TimedMark
from colonoq_web.analysis.scoring.episodes import episodes_beside, spotted_onsets
from colonoq_web.analysis.scoring.estimates import estimated_withdrawal, poor_preparation
from colonoq_web.procedures.models import Procedure, Video
from inference.features import Features
from inference.quality.breakdown import break_down
from inference.quality.model import QualityModel
from inference.quality.score import LengthDoubt, ProcedureScore, score_procedure
from inference.quality.timeline import Timeline
from inference.quality.withdrawal import (
    END_TOLERANCE_S,
    Withdrawal,
    WithdrawalSource,
    choose_withdrawal,
)

_OVERLOOKED_S = 10
_LENGTHS = {
    None: WithdrawalLength.IN_DOUBT,
    True: WithdrawalLength.RIGHT,
    False: WithdrawalLength.WRONG,
}


def features_of(clock: ProcedureClock) -> list[Features]:
    with ruling_out_an_outage():
        return [copies.features_with_pauses(part) for part in clock.parts]


def score_with_latest_model(procedure: Procedure, clock: ProcedureClock) -> Score:
    """A video that an own encoder has not embedded stays with the last model that could read it."""
    refusals = []
    for model in activated_models():
        try:
            return score_with(model, procedure, clock)
        except NotEmbeddedError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def score_with(model: QualityModel, procedure: Procedure, clock: ProcedureClock) -> Score:
    """An unsaved score. Raises InferenceError where there can be none."""
    parts = features_of(clock)
    timeline = timeline_by(model, clock, parts)
    marks = clock.marks()
    marked = [(mark.start_s, mark.end_s) for mark in marks if mark.kind == MarkKind.WITHDRAWAL]
    withdrawal = choose_withdrawal(
        timeline,
        marked=marked[0] if marked else None,
        typed_start_s=procedure.withdrawal_start_s,
        reported_min=procedure.withdrawal_min or None,  # Reports write 0 for "not timed".
        estimate=lambda: estimated_withdrawal(parts, trusted_only=True),
    )
    findings = [mark for mark in marks if mark.kind != MarkKind.WITHDRAWAL]
    warnings = []
    complete = marks_are_complete(procedure, findings)
    episodes = episodes_beside(findings, clock, parts, withdrawal)
    last_s = timeline.duration_s + END_TOLERANCE_S
    if not all(mark.start_s < mark.end_s <= last_s for mark in findings):
        complete, episodes = False, None
        warnings.append("A polyp or treatment mark does not fit the parts as they are. Redo it.")
    spans = [(mark.start_s, mark.end_s) for mark in findings]
    result = score_procedure(
        timeline,
        withdrawal,
        polyps_and_treatments=spans if complete else None,
        length_is_right=lambda doubts: _answer(procedure, _located(doubts, clock)),
    )
    length_doubts = _located(result.length_doubts, clock)
    doubts = list(_doubts(procedure, clock, withdrawal, timeline.exit_s))
    polyp_time = [*spans, *((each.start_s, each.end_s) for each in episodes or ())]
    starter = model_of(None)
    by_starter = timeline if model is starter else timeline_by(starter, clock, parts)
    return Score(
        procedure=procedure,
        model=model.name,
        model_kind=model.kind,
        marks=[{"kind": m.kind, "start_s": m.start_s, "end_s": m.end_s} for m in marks],
        q_offline=result.q_offline,
        inspection_q_offline=result.inspection_q_offline,
        mean_q=result.mean_q,
        withdrawal_start_s=withdrawal.start_s,
        withdrawal_end_s=withdrawal.end_s,
        withdrawal_s=withdrawal.duration_s,
        withdrawal_source=withdrawal.source,
        withdrawal_length=_LENGTHS[_answer(procedure, length_doubts)] if length_doubts else "",
        length_doubts=length_doubts,
        poor_preparation_share=poor_preparation(parts, withdrawal),
        **asdict(break_down(by_starter, withdrawal, polyp_time)),
        episodes=None if episodes is None else [asdict(each) for each in episodes],
        spotted_onsets=spotted_onsets(procedure.polyps, parts, withdrawal),
        inside_s=timeline.exit_s - float(timeline.t_s[timeline.counted][0]),
        video_withdrawal_s=None if doubts else _length_by_video(timeline, result),
        comparable=result.comparable and not doubts,
        warnings=[*result.warnings, *warnings, *doubts, *copies.notices(clock)],
    )


def _length_by_video(timeline: Timeline, scored: ProcedureScore) -> float | None:
    """Reported minutes outrank a trusted estimate in the score, but are checked against it."""
    if scored.withdrawal.source in (WithdrawalSource.REPORTED, WithdrawalSource.WHOLE_RECORDING):
        estimate = partial(estimated_withdrawal, timeline.parts, trusted_only=True)
        scored = score_procedure(timeline, choose_withdrawal(timeline, estimate=estimate))
    return scored.withdrawal.duration_s if scored.comparable else None


def _located(doubts: tuple[LengthDoubt, ...], clock: ProcedureClock) -> list[list[int]]:
    """By video, so that an answer outlasts a change to the other parts."""
    places = [(*clock.locate(doubt.t_s + 1e-3), doubt.seconds) for doubt in doubts]
    return [[video.pk, int(offset_s), round(seconds)] for video, offset_s, seconds in places]


def _answer(procedure: Procedure, doubts: list[list[int]]) -> bool | None:
    decision = LengthDecision.objects.filter(procedure=procedure).first()
    if decision is None:
        return None
    if decision.is_right:
        return all(doubt in decision.doubts for doubt in doubts) or None
    return False if all(doubt in doubts for doubt in decision.doubts) else None


def _doubts(
    procedure: Procedure, clock: ProcedureClock, withdrawal: Withdrawal, exit_s: float
) -> Iterator[str]:
    """Reasons to keep a score out of comparisons that the features alone cannot show."""
    if _counted_elsewhere(clock.parts):
        yield (
            "This video was already added to another procedure and is counted there only. "
            "Delete it from the one it does not belong to."
        )
    if procedure.uploads.filter(video=None).exists():
        yield "An upload is unfinished, so a part may be missing and the score is not compared."
    if any(part.extraction.missed_layout_change for part in clock.parts):
        yield (
            "The endoscope's picture moves on the screen part-way. An earlier release scored this "
            "video without following it, and the original is gone, so the score is not compared."
        )
    replaced = copies.replaced_spans(clock)
    starts_moved = replaced and min(start_s for start_s, _ in replaced) > END_TOLERANCE_S
    if starts_moved and withdrawal.source == WithdrawalSource.TYPED:
        yield (
            "A fuller recording has replaced the one that the withdrawal start may have been "
            "typed for. The score is not compared until the withdrawal is marked."
        )
    joins_s = [*list(clock.start_of.values())[1:], *(end_s for _, end_s in replaced)]
    at_a_join = any(abs(withdrawal.end_s - each) <= END_TOLERANCE_S for each in joins_s)
    if at_a_join and exit_s - withdrawal.end_s > _OVERLOOKED_S:
        yield (
            "The withdrawal ends with a part, and the footage goes on inside the body. "
            "The score is not compared until its end is marked again."
        )


def marks_are_complete(procedure: Procedure, marks: list[TimedMark]) -> bool:
    """Unmarked is not polyp-free: it takes a mark for each polyp, or a reviewer's word."""
    polyp_marks = sum(mark.kind == MarkKind.POLYP for mark in marks)
    return procedure.marks_confirmed or polyp_marks == procedure.polyps


def _counted_elsewhere(parts: list[Video]) -> bool:
    assigned = Video.objects.filter(procedure__isnull=False)
    return any(assigned.filter(fingerprint=p.fingerprint, pk__lt=p.pk).exists() for p in parts)
