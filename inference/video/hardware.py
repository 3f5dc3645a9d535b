"""Decoding on the GPU, where that saves time and gives the pictures that software gives."""

import logging
import os
from collections.abc import Generator
from contextlib import closing

import av
import numpy as np

from inference.errors import RefusedInputError
from inference.machine import has_gpu_driver
from inference.video.container import ContainerSource
from inference.video.decoding import Findings, Numbers, needed_for
from inference.video.recording import Recording
from inference.video.runs import mostly_lone_keyframes
from inference.video.sampling import NO_PACKET, fetch
from inference.video.scaling import Cropper
from inference.video.source import Source, Tick

logger = logging.getLogger(__name__)

_COMPARED_PICTURES, _COMPARED_SIZE = 3, (224, 224)
_MOST_DIFFERENCE = 0.25  # on average, in levels out of 255


def fetch_samples(
    recording: Recording, planned: Numbers, tick: Tick, findings: Findings
) -> Generator[av.VideoFrame | None, None, None]:
    """What `fetch` gives. From the first doubt on, software decodes and judges the damage."""
    done = 0
    if hardware := _agreeing_hardware(recording, planned[planned != NO_PACKET], tick):
        doubts = Findings()
        with closing(fetch(hardware, recording.index, planned, tick, doubts)) as frames:
            for number, frame in zip(planned, frames, strict=True):
                lost = frame is None and number != NO_PACKET
                if lost or doubts.damage_s or doubts.resized_s is not None:
                    break
                done += 1
                yield frame
    yield from fetch(recording.source, recording.index, planned[done:], tick, findings)


def _hardware(source: Source) -> Source | None:
    switched_off = os.environ.get("COLONOQ_HARDWARE_DECODING", "").lower() in ("0", "off", "false")
    if switched_off or not has_gpu_driver() or not isinstance(source, ContainerSource):
        return None
    return source.decoded_by("cuda")


def _agreeing_hardware(recording: Recording, wanted: Numbers, tick: Tick) -> Source | None:
    index, hardware = recording.index, _hardware(recording.source)
    if not hardware or not len(wanted) or index.corrupt.any():
        return None
    # Several threads decode lone keyframes faster than the GPU's one decoder does.
    if mostly_lone_keyframes(needed_for(index, wanted)):
        return None
    compared = wanted[np.linspace(0, len(wanted) - 1, _COMPARED_PICTURES).astype(np.intp)]
    crop = Cropper(hardware.header.info, recording.layout.field_of_view, _COMPARED_SIZE)

    def pictures(source: Source) -> list[np.ndarray]:
        frames = fetch(source, index, compared, tick, Findings())
        return [crop(frame)[0].astype(np.int16) for frame in frames if frame]

    try:
        theirs = pictures(hardware)
    except (RefusedInputError, av.FFmpegError, RuntimeError):
        logger.info("The GPU cannot decode this video, so software does.")
        return None
    ours = pictures(recording.source)
    whole = len(theirs) == len(ours) == len(compared)
    if whole and np.abs(np.subtract(theirs, ours)).mean((1, 2, 3)).max() <= _MOST_DIFFERENCE:
        return hardware
    logger.info("The GPU decodes this video differently, so software decodes it.")
    return None
