"""The demo scene as a video that lacks things, and the truth to hold the results to."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch

from splat4d.camera import Camera
from splat4d.prepare.completion import complete
from splat4d.prepare.settings import PreparationSettings
from splat4d.recording import no_depth
from splat4d.splits import split

CPU = torch.device("cpu")
OBJECT_OF_PART = np.uint8([0, 1, 1, 2, 3, 4])
CART, STALK, BALL, CRATE = 1, 2, 3, 4


def with_views(recording, change):
    return replace(recording, views=tuple(map(change, recording.views)))


def in_memory(recording):
    return with_views(recording, lambda v: replace(v, read_image=v.image().copy, read_depth=v.depth().copy))


def true_labels(shoot, view):
    return OBJECT_OF_PART[shoot.parts(shoot.hits(shoot.path_camera(view.frame), view.frame))]


def with_true_masks(recording, shoot):
    return with_views(recording, lambda view: replace(view, read_labels=true_labels(shoot, view).copy))


def without_depth(recording):
    return with_views(recording, lambda view: replace(view, read_depth=no_depth))


def bare(recording):
    unposed = with_views(without_depth(recording), lambda view: replace(view, camera=Camera.unknown(*view.size)))
    return replace(unposed, posed=False, up=None)


def prepared(recording, holdout_every=None, **settings):
    """With no model, unless one is named."""
    options = PreparationSettings(**{"depth_model": None, "sam2_model": None} | settings)
    return split(recording, 1, None, holdout_every, partial(complete, settings=options, device=CPU))
