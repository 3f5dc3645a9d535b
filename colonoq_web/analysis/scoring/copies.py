"""Videos that show a procedure's footage a second time. They are kept, and not counted.

What is known of the footage stays with whichever video counts: marks, pauses and its place.
"""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial

from colonoq_web.analysis.models import Copy, Mark
from colonoq_web.analysis.scoring.clock import ProcedureClock, put_in_order
from colonoq_web.procedures.models import Procedure, Video
from inference.clock import Pause, format_clock
from inference.errors import InferenceError
from inference.features import Features, load_features
from inference.quality import repeats

# For a moment of one video, the index of another that shows it, and the moment there.
_Locate = Callable[[float], tuple[int, float] | None]
_SAME_PAUSE_S = 3.0


def forget_outdated(procedure: Procedure) -> None:
    """A video is no copy once it, or one of its originals, has left the procedure."""
    for copy in Copy.objects.filter(procedure=procedure):
        needed = [copy.pk, *copy.originals]
        if procedure.videos.filter(pk__in=needed).count() < len(needed):
            copy.delete()


def features_with_pauses(video: Video) -> Features:
    """Encoding again hides a pause, so a copy may know of one that this file does not."""
    own = load_features(video.extraction.features)
    pauses = (*own.pauses, *(Pause(**each) for each in video.extraction.copies_pauses))
    return replace(own, pauses=pauses, all_colon=video.all_colon)


def set_aside(clock: ProcedureClock) -> ProcedureClock:
    """The clock without copies, given that every video has been analysed."""
    if len(clock.parts) + len(clock.copies) < 2:
        return clock
    videos, found = _compared(clock)
    Copy.objects.filter(video__in=videos).delete()
    for index, copy in found.items():
        video, originals = videos[index], [videos[each] for each in sorted(set(copy.originals))]
        span = []
        if video.pk < originals[-1].pk:
            ends = map(copy.locate, (0.0, video.duration_s or 0.0))
            span = [(videos[each].pk, offset_s) for each, offset_s in ends]
            if video in clock.parts:
                _take_place_of(video, originals)
        Copy.objects.create(
            video=video,
            procedure=clock.procedure,
            originals=[each.pk for each in originals],
            replaced_span=span,
        )
        _pass_on(video, copy.locate, videos)
    return ProcedureClock(clock.procedure)


def hand_over(video: Video) -> None:
    """Before a counted video is deleted, to the copies that will count in its place."""
    if not (video.procedure and video.procedure.copies.exists()):
        return
    try:
        videos, found = _compared(ProcedureClock(video.procedure))
    except InferenceError:
        return
    for index, copy in found.items() if video in videos else ():
        _pass_on(video, partial(_in_copy, index, copy, videos.index(video)), videos)


def _in_copy(
    index: int, copy: repeats.Copy, original: int, at_s: float
) -> tuple[int, float] | None:
    there_s = copy.moment_of(original, at_s)
    return None if there_s is None else (index, there_s)


def _compared(clock: ProcedureClock) -> tuple[list[Video], dict[int, repeats.Copy]]:
    """In order of arrival, so that adding a copy changes nothing."""
    intact = [
        video
        for video in clock.copies
        if hasattr(video, "extraction") and video.extraction.features.exists()
    ]
    analysed = [video for video in clock.parts if hasattr(video, "extraction")]
    videos = sorted([*analysed, *intact], key=lambda video: video.pk)
    return videos, repeats.find_copies([load_features(each.extraction.features) for each in videos])


def _take_place_of(video: Video, originals: list[Video]) -> None:
    """A fuller recording goes where its excerpt stood, unless it stands earlier already."""
    order = list(Video.objects.filter(procedure=video.procedure_id))
    place = order.index(video)
    later = [each for each in order[place:] if each in originals and each.pk > video.pk]
    if len(originals) == len(later) == 1:
        order.remove(later[0])
        order.insert(place, later[0])
        put_in_order(order)


def _pass_on(video: Video, locate: _Locate, videos: list[Video]) -> None:
    """Its marks and pauses, to the same moments of other videos."""

    def there(offset_s: float) -> tuple[Video, float] | None:
        if found := locate(offset_s):
            other = videos[found[0]]
            return other, min(max(found[1], 0.0), other.duration_s or 0.0)
        return None

    for end in ("start", "end"):
        on, offset = f"{end}_video", f"{end}_offset_s"
        for pk, offset_s in Mark.objects.filter(**{on: video}).values_list("pk", offset):
            if found := there(offset_s):
                Mark.objects.filter(pk=pk).update(**{on: found[0], offset: found[1]})
    for pause in features_with_pauses(video).pauses:
        if not (found := there(pause.at_s)):
            continue
        other, at_s = found
        if all(abs(own.at_s - at_s) > _SAME_PAUSE_S for own in features_with_pauses(other).pauses):
            until_s = pause.until_s and pause.until_s + at_s - pause.at_s
            other.extraction.copies_pauses.append(asdict(Pause(at_s, pause.length_s, until_s)))
            other.extraction.save(update_fields=["copies_pauses"])


def replaced_spans(clock: ProcedureClock) -> list[list[float]]:
    """The start and end, on the clock, of each video that counted until a fuller one came."""
    spans = (video.copy.replaced_span for video in clock.copies)
    return [
        [clock.start_of[pk] + offset_s for pk, offset_s in span]
        for span in spans
        if span and all(pk in clock.start_of for pk, _ in span)
    ]


def notices(clock: ProcedureClock) -> Iterator[str]:
    """Without file names, which may name a patient."""
    for video in clock.copies:
        shown = [str(n) for n, part in enumerate(clock.parts, 1) if part.pk in video.copy.originals]
        yield (
            f"A video of {format_clock(video.duration_s or 0)} is not counted: it shows the same "
            f"footage as part{'s' if shown[1:] else ''} {' and '.join(shown)}."
        )
