"""Dividing a recording into stretches, where the endoscope's picture changes its place or size.

Single samples speak against a crop. A survey of those samples then looks for their own layout,
which counts only if it has the borders that they show.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from inference.features import Features, FieldOfView, Stretch
from inference.video.layout import Layout, Survey, find_layout, is_live, survey_samples
from inference.video.recording import Recording, examine_again
from inference.video.samples import read_samples
from inference.video.sightings import Flags, Sighting, Sightings
from inference.video.source import DEFAULT_LIMITS, Limits, OnProgress, Progress, Tick

# For each sample, the number of its layout, or one of these.
_Labels = NDArray[np.intp]
_LOST, _UNTOLD = -1, -2

# Bounds the time and memory that a screen with endless changes can take.
_MOST_SURVEYS = 24
# Shares of the area that two boxes cover.
SAME_BOX, _FITTING_CROP = 0.9, 0.6


def follow_layout(
    recording: Recording,
    sightings: Sequence[Sighting | None],
    given: FieldOfView | None,
    tick: Tick,
    in_body: Flags | None,
) -> Recording | None:
    """The recording with its stretches, from a sighting for each sample; None if it needs none.

    `in_body` is what the one crop has shown, if that is known.
    """
    if not any(sightings):
        return None
    evidence = _Evidence(recording, sightings, tick)
    boxes, labels = evidence.label(np.zeros(len(sightings), bool) if in_body is None else ~in_body)
    # If no sample fits any crop, the fault is not a change.
    if len(set(labels.tolist())) == 1 and (labels[0] <= 0 or given):
        return None
    return _divided(recording, evidence, boxes, labels, given)


def look_through(
    recording: Recording,
    given: FieldOfView | None,
    progress: Progress,
    in_body: Flags | None = None,
) -> Recording:
    """`follow_layout` for a caller that does not read the samples itself."""
    sightings = []
    with closing(read_samples(recording, None, progress.tick, ahead=8, look_out=True)) as samples:
        for second, sample in enumerate(samples):
            sightings.append(sample.sighting)
            progress.advance(second)
    return follow_layout(recording, sightings, given, progress.tick, in_body) or recording


def layout_has_changed_unnoticed(
    path: Path,
    features: Features,
    *,
    limits: Limits = DEFAULT_LIMITS,
    on_progress: OnProgress | None = None,
) -> bool:
    """Whether `features` come from a release that took one crop for a file that needs several."""
    if features.stretches is not None:
        return False
    progress = Progress(on_progress)
    recording = examine_again(path, features, limits, None, progress)
    return bool(look_through(recording, None, progress, features.in_body).stretches)


class _Evidence:
    """The samples that show tissue. Flags have a row for each of them, and labels for all."""

    def __init__(
        self, recording: Recording, sightings: Sequence[Sighting | None], tick: Tick
    ) -> None:
        self._recording, self._tick = recording, tick
        self._seen = np.array([sighting is not None for sighting in sightings])
        self._sightings = Sightings(recording.layout.info, [*filter(None, sightings)])

    def label(self, outside: Flags) -> tuple[list[FieldOfView], _Labels]:
        sightings, (boxes, dismissed) = self._sightings, self._find_boxes(outside[self._seen])
        fitting = [sightings.speak_for(box) * sightings.borders_shared(box) for box in boxes]
        merit = np.array(fitting)
        told = ((merit == merit.max(axis=0)).sum(axis=0) == 1) & merit.any(axis=0)
        lost = ~dismissed & np.all([sightings.speak_against(box) for box in boxes], axis=0)
        # A patch outside every crop may be a thumbnail. The crop then shows no colon, and is blank.
        lost &= np.any([sightings.overlap(box) for box in boxes], axis=0)
        labels = np.full(len(self._seen), _UNTOLD)
        labels[self._seen] = np.select([lost, told], [_LOST, merit.argmax(axis=0)], _UNTOLD)
        return boxes, _filled(labels)

    def layout_within(self, samples: Flags, box: FieldOfView) -> tuple[Survey | None, Layout]:
        """Found anew from these samples and no others, since `box` may come from a mixture."""
        survey, layout = self._survey(samples)
        among = samples[self._seen] & self._sightings.speak_for(box)
        if is_live(layout, survey) and self._most_speak_for(layout.found, among):
            return survey, layout
        return survey, find_layout(survey, layout.info, box)

    def _survey(self, samples: Flags) -> tuple[Survey | None, Layout]:
        whole = self._recording
        survey = survey_samples(whole.source, whole.index, whole.planned, samples, self._tick)
        return survey, find_layout(survey, whole.layout.info, None)

    def _most_speak_for(self, box: FieldOfView, among: Flags) -> bool:
        return bool(2 * self._sightings.speak_for(box)[among].sum() > among.sum())

    def _find_boxes(self, outside: Flags) -> tuple[list[FieldOfView], Flags]:
        """Also the samples that spoke against the boxes, but move within one of them after all."""
        sightings, boxes = self._sightings, [self._recording.layout.found]
        # Where the crop shows no colon, the scope may have swapped places with a second source.
        unexplained = sightings.speak_against(boxes[0]) | (outside & ~sightings.overlap(boxes[0]))
        dismissed = np.zeros_like(unexplained)
        surveys = 0
        while unexplained.any() and surveys < _MOST_SURVEYS:
            clearest, patch = sightings.clearest(unexplained)
            alike = unexplained & ~sightings.speak_against(patch)
            alike[clearest] = True
            unexplained &= ~alike
            samples = self._seen.copy()
            samples[self._seen] = alike
            if not (samples[1:] & samples[:-1]).any():
                continue
            surveys += 1
            survey, layout = self._survey(samples)
            known = layout.outline.any() and max(map(layout.found.likeness, boxes)) > SAME_BOX
            offered = [layout]
            if not known or 2 * outside[alike].sum() > alike.sum():
                # The survey may miss a rim that has not moved, or follow another source.
                offered.append(find_layout(survey, layout.info, patch))
            live = (each.field_of_view for each in offered if is_live(each, survey))
            if box := next((each for each in live if self._most_speak_for(each, alike)), None):
                boxes.append(box)
                unexplained &= ~sightings.overlap(box) | sightings.speak_against(box)
            elif known:
                dismissed |= alike
        return boxes, dismissed


def _filled(labels: _Labels) -> _Labels:
    """Untold samples go with those around them, unless the layout changes somewhere among them."""
    told = np.flatnonzero(labels != _UNTOLD)
    if not len(told):
        return labels
    places = np.arange(len(labels))
    before = labels[told[np.maximum(np.searchsorted(told, places, "right") - 1, 0)]]
    after = labels[told[np.minimum(np.searchsorted(told, places), len(told) - 1)]]
    clash = (before != after) & (before != _LOST) & (after != _LOST)
    return np.where(clash, _LOST, np.maximum(before, after))


def _divided(
    recording: Recording,
    evidence: _Evidence,
    found: list[FieldOfView],
    labels: _Labels,
    given: FieldOfView | None,
) -> Recording:
    longest_first = [label for label, _ in Counter(labels[labels != _LOST].tolist()).most_common()]
    layouts: dict[int, Layout] = {}
    main_survey = None
    for label in longest_first:
        survey, layout = evidence.layout_within(labels == label, found[label])
        if given and (len(longest_first) == 1 or _suits(given, layout.field_of_view)):
            layout, given = find_layout(survey, layout.info, given), None
        if layout.outline.any():
            layouts[label], main_survey = layout, main_survey or survey

    stretches, start = [], 0
    boxes = (
        layouts[label].field_of_view if label in layouts else None for label in labels.tolist()
    )
    for box, samples in groupby(boxes):
        stretches.append(Stretch(start, start := start + len([*samples]), box))
    return replace(
        recording,
        survey=main_survey or recording.survey,
        layout=next(iter(layouts.values()), recording.layout),
        stretches=tuple(stretches),
        layouts={layout.field_of_view: layout for layout in layouts.values()},
    )


def _suits(given: FieldOfView, found: FieldOfView) -> bool:
    """A crop may have been set to leave out a part of the picture."""
    return given.likeness(found) > _FITTING_CROP or given.area_shared(found) > SAME_BOX * given.area
