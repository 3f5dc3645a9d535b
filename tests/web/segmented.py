"""Segmented frames whose shares are known, for tests that are not about pixels."""

import numpy as np
from PIL import Image

from colonoq_web.analysis.models import Frame, FrameState
from colonoq_web.analysis.mucosa import frame_selection
from inference.segmentation.concepts import load_concepts
from inference.segmentation.result import Segmentation, save_segmentation

GREY = (120, 120, 120)


def segmentation_of(clusters, polyp=False, seed=None):
    """Upright stripes of equal width, each at the centre of one of the starter's clusters."""
    starter = load_concepts()
    features = starter.centres[clusters] @ starter.components + starter.mean
    if seed is not None:
        features = features + np.random.default_rng(seed).normal(0, 1e-3, features.shape)
    labels = np.tile(np.repeat(np.arange(len(clusters)), 6), (12, 1)).astype(np.int16)
    outline = np.pad(np.full((4, 4), polyp), 4)
    return Segmentation(starter.encoder, labels, features.astype(np.float16), outline)


def segment(procedure, clusters=(0, 1), polyp=False):
    """As the sweep and a worker would. `clusters` may be a function of the frame's second."""
    frame_selection.choose_due_frames()
    for frame in Frame.objects.of_procedure(procedure.pk).filter(state=FrameState.WAITING):
        own = clusters(frame.second) if callable(clusters) else clusters
        save_segmentation(segmentation_of(list(own), polyp, frame.pk), frame.segments)
        Image.new("RGB", (160, 128), GREY).save(frame.picture)
        Frame.objects.filter(pk=frame.pk).update(state=FrameState.DONE, shows_polyp=polyp)
    frame_selection.settle(procedure.pk)
    return procedure
