"""A small demo rig, and MotionSplicer on it."""

import io
from dataclasses import replace
from functools import cache

import torch

from motionsplicer_ns.fit import Fit
from motionsplicer_ns.settings import MotionSplicerSettings
from splat4d.demo.film import Shoot, film_rig
from splat4d.splits import split_rig

from videos import with_views

SHOOT = Shoot(frames=30, width=160, height=120)
RIG = with_views(film_rig(12, SHOOT), lambda view: replace(view, read_image=cache(view.read_image)))


def guarded_splits():
    def forbidden():
        raise AssertionError("a held-out picture was read")

    return split_rig(
        with_views(RIG, lambda v: replace(v, read_image=forbidden) if v.camera_name in RIG.test_cameras else v)
    )


def fitted(splits, steps=None, stop=None, **settings):
    torch.manual_seed(0)
    fit = Fit(splits, MotionSplicerSettings(**settings), torch.device("cpu"), steps)
    for step in range(fit.steps if stop is None else stop):
        fit.step(step)
    return fit


def stored(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def write_run(scene, folder):
    """As much of a run as our own loader reads."""
    (folder / "nerfstudio_models").mkdir(parents=True)
    checkpoint = {"pipeline": {"_model._extra_state": {"scene": scene.state_dict()}}}
    torch.save(checkpoint, folder / "nerfstudio_models/step-000000001.ckpt")
    return folder
