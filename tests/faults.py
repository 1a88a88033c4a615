"""What can go wrong in a command's process. Each is called there before the command starts."""

import io
import os
import resource
import signal
from functools import partial
from pathlib import Path

import torch


def at_step(step, action):
    """The action is given the fit, once it has made this step."""
    return partial(_at_step, step, action)


def _at_step(when, action):
    from splat4d.host.model import SceneModel

    sound_step = SceneModel.step

    def step(model, step):
        terms = sound_step(model, step)
        if step == when:
            action(model.fit)
        return terms

    SceneModel.step = step


def ctrl_c(_):
    signal.raise_signal(signal.SIGINT)


def sigterm(_):
    signal.raise_signal(signal.SIGTERM)


def nan(fit):
    fit.gaussians.means[::2] = torch.nan


def fade(fit):
    fit.gaussians.opacity_logits.fill_(-20)


def prune_everything(_):
    from splat4d.fit.density import LossGuided, Verdict

    LossGuided.judge = lambda _, gaussians, tally: Verdict(tally[0] < -1, tally[0], 0)


def fill_the_disk(_):
    (config,) = Path().rglob("config.yml")
    config.with_name("checkpoint.partial").symlink_to("/dev/full")


def stop_all_files_growing(_):
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))


def kill_in_the_next_save(_):
    whole_save = torch.save

    def save(state, stream):
        whole_save(state, whole := io.BytesIO())
        stream.write(whole.getvalue()[: whole.tell() // 2])
        stream.flush()
        os.kill(os.getpid(), signal.SIGKILL)

    torch.save = save


def announce_saves():
    quiet_save = torch.save
    torch.save = lambda state, stream: (print(f"Saving step {state['step']}."), quiet_save(state, stream))


def complete_in_its_own_way():
    """As for a video without poses, the cameras that train are not those that the reader gives."""
    from splat4d import splits

    def complete(*both):
        return tuple(part.within(64).moved(torch.eye(4, dtype=torch.float64)[[1, 2, 0, 3]], 3) for part in both)

    split = splits.split
    splits.split = lambda *arguments: split(*arguments[:-1], complete)


def forbid_splitting():
    """Which is where poses and depth are computed."""
    from splat4d import splits

    splits.split = splits.split_rig = None


def forbid_reading():
    from dataparsers import formats

    formats.read_video = formats.read_rig = None
