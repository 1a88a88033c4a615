"""Cameras that started apart, and cameras that nobody calibrated."""

from dataclasses import replace
from fractions import Fraction
from functools import cache

import av
import numpy as np
import pytest
import roma
import torch

from dataparsers.alignment import aligned
from dataparsers.formats import read_rig
from splat4d.demo.film import Shoot, film_rig
from splat4d.errors import InputError
from splat4d.recording import Recording
from splat4d.splits import split_rig

from recordings import write_takes, write_toml_rig, write_video

SHOOT = Shoot(frames=40, width=96, height=72)
HEAD_STARTS = {"ring00": 3, "ring01": 0, "ring02": 9, "ring03": 4}
"""In frames, over the camera that started last."""


@cache
def staggered():
    views = (
        replace(view, frame=frame, read_image=cache(view.read_image))
        for name, start in HEAD_STARTS.items()
        for frame, view in enumerate(film_rig(4, SHOOT).rig[name][9 - start :])
    )
    return Recording("rig", tuple(views), 30, in_step=False)


def skipped(recording):
    return [
        SHOOT.frames - 9 + start - len(views)
        for start, views in zip(HEAD_STARTS.values(), recording.rig.values(), strict=True)
    ]


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    return write_toml_rig(tmp_path_factory.mktemp("staggered"), staggered())


def test_videos_of_different_lengths_are_aligned_by_their_motion(videos, capsys):
    recording = read_rig(videos)
    assert skipped(recording) == [*HEAD_STARTS.values()] and split_rig(recording).span == (0, 30)
    assert "motion, the cameras are aligned as by --frame-offsets cam1=3 cam3=9 cam4=4" in capsys.readouterr().err
    assert skipped(read_rig(videos, align="off")) == [0] * 4


def test_offsets_can_be_given():
    recording = aligned(staggered(), ["ring01=-3", "ring02=6", "ring03=+1"], "auto")
    assert skipped(recording) == [*HEAD_STARTS.values()]
    assert recording.rig["ring02"][0].read_image is staggered().rig["ring02"][9].read_image


@pytest.mark.parametrize(
    ("offsets", "cue", "expected"),
    [
        (["ring07=1"], "auto", "not ring07=1. Its cameras are ring00, "),
        (["3"], "auto", "takes NAME=FRAMES"),
        (["ring01=31"], "auto", "skips all of camera ring01"),
        ([], "sound", "sound does not show clearly when each started. Give --frame-offsets"),
    ],
)
def test_impossible_alignments_are_named(offsets, cue, expected):
    with pytest.raises(InputError, match=expected):
        aligned(staggered(), offsets, cue)


def test_cameras_with_nothing_to_go_by_are_left_as_they_are(capsys):
    frozen = (replace(view, read_image=views[0].read_image) for views in staggered().rig.values() for view in views)
    assert skipped(aligned(replace(staggered(), views=tuple(frozen)), (), "auto")) == [0] * 4
    assert "taken to start together" in capsys.readouterr().err


def write_sound(file, samples, rate):
    with av.open(str(file), "w") as video:
        pictures, sound = video.add_stream("libx264", 30, width=16, height=16), video.add_stream("aac", rate)
        for _ in range(2):
            video.mux(pictures.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), "rgb24")))
        frame = av.AudioFrame.from_ndarray(samples.astype("f")[None], "flt", "mono")
        frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
        video.mux([*pictures.encode(), *sound.encode(frame), *sound.encode()])
    return file


@pytest.mark.parametrize("related", [True, False])
def test_sound_aligns_cameras_only_if_they_heard_the_same(related, tmp_path):
    rng, files = np.random.default_rng(0), {}
    knocks = rng.uniform(0, 4, 12)
    for (name, start), rate, gain in zip(HEAD_STARTS.items(), [44100, 48000] * 2, [0.3, 0.02, 0.1, 0.2], strict=True):
        since = (np.arange(4 * rate) / rate + (9 - start) / 30)[:, None] - (
            knocks if related else rng.uniform(0, 4, 12)
        )
        loudness = np.where(since > 0, np.exp(-30 * np.abs(since)), 0).sum(1) + 0.1
        files[name] = write_sound(tmp_path / f"{name}.mp4", gain * loudness * rng.normal(size=len(since)), rate)
    if related:
        assert skipped(aligned(replace(staggered(), videos=files), (), "sound")) == [*HEAD_STARTS.values()]
    else:
        with pytest.raises(InputError, match="sound does not show clearly"):
            aligned(replace(staggered(), videos=files), (), "sound")


def test_a_camera_that_dropped_frames_stays_in_step(tmp_path):
    rig = film_rig(2, Shoot(frames=8, width=48, height=36))
    folder, kept = write_toml_rig(tmp_path, rig), np.array([0, 1, 2, 4, 5, 6, 7])
    write_video(folder / "videos/cam2.mp4", [np.full((36, 48, 3), 20 * i, "u1") for i in kept], seconds=kept / 30)
    shown = [round(view.image().mean() / 20) for view in read_rig(folder).rig["cam2"]]
    assert shown[:3] + shown[4:] == kept.tolist() and shown[3] in (2, 4)


def write_bare_rig(folder, azimuths):
    shoot = Shoot(frames=2, width=400, height=300)
    cameras = [shoot.camera(azimuth, 15 + 10 * (place % 2)) for place, azimuth in enumerate(azimuths)]
    views = (view for place, camera in enumerate(cameras) for view in shoot.still_views(camera, str(place)))
    return write_takes(folder, Recording("rig", tuple(views), 30), "cam{}.mp4").values()


def test_a_bare_folder_of_videos_is_calibrated(tmp_path, monkeypatch):
    monkeypatch.setattr("splat4d.priors.cache.user_cache_path", lambda _: tmp_path / "cache")
    truths = write_bare_rig(tmp_path / "rig", (-24, -12, 0, 12, 24))
    found = [views[0].camera for views in read_rig(tmp_path / "rig").rig.values()]
    ours, true = (torch.stack([camera.camera_from_world for camera in rig]) for rig in (found, truths))
    true = true @ true[0].inverse()
    assert roma.rotmat_geodesic_distance(ours[:, :3, :3], true[:, :3, :3]).max() < np.radians(2)
    torch.testing.assert_close(ours[:, :3, 3], true[:, :3, 3] / true[:, :3, 3].norm(dim=1).max(), atol=0.05, rtol=0)
    assert [float(camera.intrinsics[0, 0]) for camera in found] == pytest.approx([380] * 5, rel=0.05)

    write_video(tmp_path / "rig/lens cap.mp4", [np.zeros((300, 400, 3), np.uint8)] * 2)
    with pytest.raises(InputError, match="camera lens cap has too little in common"):
        read_rig(tmp_path / "rig")
    for number in 2, 3, 4, 5:
        (tmp_path / f"rig/cam{number}.mp4").unlink()
    with pytest.raises(InputError, match="3 cameras or more with overlapping views"):
        read_rig(tmp_path / "rig")
