"""Videos that show a procedure's footage a second time. They are kept, and not counted."""

from collections.abc import Iterator

from colonoq_web.analysis.models import Copy
from colonoq_web.analysis.procedure_clock import ProcedureClock
from colonoq_web.procedures.models import Procedure, Video
from inference.clock import format_clock
from inference.features import load_features
from inference.quality import repeats


def forget_outdated(procedure: Procedure) -> None:
    """A video is no copy once it, or one of its originals, has left the procedure."""
    for copy in Copy.objects.filter(procedure=procedure):
        needed = [copy.pk, *copy.originals]
        if procedure.videos.filter(pk__in=needed).count() < len(needed):
            copy.delete()


def set_aside(clock: ProcedureClock) -> ProcedureClock:
    """The clock without copies, given that every video has been analysed."""
    # In order of arrival, so that adding a copy changes nothing.
    videos = sorted([*clock.parts, *clock.copies], key=lambda video: video.pk)
    if len(videos) < 2:
        return clock
    found = repeats.find_copies([load_features(video.extraction.features) for video in videos])
    Copy.objects.filter(video__in=videos).delete()
    for index, copy in found.items():
        originals = sorted({videos[each].pk for each in copy.originals})
        Copy.objects.create(video=videos[index], procedure=clock.procedure, originals=originals)
        _move_marks(clock.procedure, videos[index], copy, videos)
    return ProcedureClock(clock.procedure)


def _move_marks(
    procedure: Procedure, video: Video, copy: repeats.Copy, videos: list[Video]
) -> None:
    """To the same moment of the original."""
    for end in ("start", "end"):
        on, offset = f"{end}_video", f"{end}_offset_s"
        for pk, offset_s in procedure.marks.filter(**{on: video}).values_list("pk", offset):
            index, there_s = copy.locate(offset_s)
            there_s = min(max(there_s, 0.0), videos[index].duration_s or 0.0)
            procedure.marks.filter(pk=pk).update(**{on: videos[index], offset: there_s})


def notices(clock: ProcedureClock) -> Iterator[str]:
    """Without file names, which may name a patient."""
    for video in clock.copies:
        shown = [str(n) for n, part in enumerate(clock.parts, 1) if part.pk in video.copy.originals]
        yield (
            f"A video of {format_clock(video.duration_s or 0)} is not counted: it shows the same "
            f"footage as part{'s' if shown[1:] else ''} {' and '.join(shown)}."
        )
