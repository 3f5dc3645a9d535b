"""A bounded, even spread of the segmented frames that a user may see."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from django.db.models import QuerySet

from colonoq_web.accounts.models import User
from colonoq_web.analysis.models import Frame, FrameState
from colonoq_web.analysis.outages import ruling_out_an_outage
from inference.errors import ModelError
from inference.segmentation.result import Segmentation, load_segmentation

_NEWEST = 50_000


def segmented_frames(user: User) -> QuerySet[Frame]:
    return Frame.objects.visible_to(user).filter(state=FrameState.DONE)


def spread_of_frames(user: User, most: int) -> list[Frame]:
    ids = list(segmented_frames(user).order_by("-pk").values_list("pk", flat=True)[:_NEWEST])
    # Not every nth, which could be the same stretch of every withdrawal.
    taken = np.random.default_rng(0).permutation(ids)[:most].tolist()
    frames = Frame.objects.select_related("extraction__video").in_bulk(taken)
    return [frames[pk] for pk in sorted(frames)]


def with_segments(frames: list[Frame]) -> Iterator[tuple[Frame, Segmentation]]:
    """Those whose files can still be read."""
    for frame in frames:
        segmentation = None
        with suppress(ModelError), ruling_out_an_outage():
            segmentation = load_segmentation(frame.segments)
        if segmentation is not None:
            yield frame, segmentation
