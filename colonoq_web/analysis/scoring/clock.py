"""The one clock on which a procedure's parts play one after the other."""

from dataclasses import dataclass
from itertools import accumulate

from colonoq_web.analysis.models import Mark
from colonoq_web.procedures.models import Procedure, Video


@dataclass(frozen=True)
class TimedMark:
    id: int
    kind: str
    start_s: float
    end_s: float


class ProcedureClock:
    def __init__(self, procedure: Procedure) -> None:
        self.procedure = procedure
        videos = Video.objects.filter(procedure=procedure).select_related("extraction", "copy")
        self.parts = [video for video in videos if not hasattr(video, "copy")]
        self.copies = [video for video in videos if hasattr(video, "copy")]
        starts = accumulate((part.duration_s or 0.0 for part in self.parts), initial=0.0)
        self.start_of = {part.pk: start for part, start in zip(self.parts, starts, strict=False)}

    @property
    def duration_s(self) -> float | None:
        lengths = [part.duration_s for part in self.parts if part.duration_s is not None]
        return sum(lengths) if len(lengths) == len(self.parts) else None

    def locate(self, t_s: float, *, is_end: bool = False) -> tuple[Video, float]:
        """The part and the offset into it. At a join, an end belongs to the earlier part."""
        for part in self.parts:
            offset_s = t_s - self.start_of[part.pk]
            if part.duration_s is None or offset_s < part.duration_s:
                break
            if is_end and offset_s == part.duration_s:
                break
        return part, offset_s

    def timed(self, mark: Mark) -> TimedMark:
        start_s = self.start_of[mark.start_video_id] + mark.start_offset_s
        end_s = self.start_of[mark.end_video_id] + mark.end_offset_s
        return TimedMark(mark.pk, mark.kind, round(start_s, 6), round(end_s, 6))

    def marks(self) -> list[TimedMark]:
        stored = Mark.objects.filter(procedure=self.procedure, start_video__in=self.parts)
        timed = map(self.timed, stored.filter(end_video__in=self.parts))
        return sorted(timed, key=lambda mark: (mark.start_s, mark.id))


def put_in_order(parts: list[Video]) -> None:
    for position, part in enumerate(parts, 1):
        part.position = position
    Video.objects.bulk_update(parts, ["position"])
