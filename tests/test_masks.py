from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from dataparsers.masks import with_masks
from splat4d.demo.film import Shoot, film_video
from splat4d.errors import InputError

RECORDING = film_video(Shoot(frames=3, width=96, height=72))
COLOURS = np.array([[0, 0, 0], [255, 0, 0], [0, 128, 255]], np.uint8)


def truth(frame):
    """The first object comes late, so numbers given frame by frame would not do."""
    labels = cv2.circle(np.zeros((72, 96), np.uint8), (65 + frame, 40), 15, 2, -1)
    return cv2.circle(labels, (25, 30), 12, 1, -1) if frame else labels


def soft(picture):
    return cv2.GaussianBlur(picture, (3, 3), 0.6)


def white(labels):
    return np.uint8(255) * (labels > 0)


def indexed(labels):
    image = Image.fromarray(labels)
    image.putpalette(COLOURS.tobytes() + bytes(759))
    return image


def write(folder, paint=Image.fromarray, names=("8.png", "9.png", "10.png")):
    for frame, name in enumerate(names):
        paint(truth(frame)).save(folder / name)
    return folder


@pytest.mark.parametrize(
    ("paint", "suffix", "numbers"),
    [
        (lambda labels: Image.fromarray(labels > 0), "png", [0, 1, 1]),
        (lambda labels: Image.fromarray(white(labels).repeat(2, 0).repeat(2, 1)), "PNG", [0, 1, 1]),
        (lambda labels: Image.fromarray(soft(white(labels))), "png", [0, 1, 1]),
        (lambda labels: Image.fromarray(white(labels)).convert("RGB"), "jpg", [0, 1, 1]),
        (lambda labels: Image.fromarray(white(labels).astype("u2") * 257), "png", [0, 1, 1]),
        (lambda labels: Image.fromarray(np.dstack([RECORDING.views[0].image(), white(labels)])), "png", [0, 1, 1]),
        (lambda labels: Image.fromarray(labels * 7), "png", [0, 7, 14]),
        (lambda labels: Image.fromarray(labels.astype("u2")), "png", [0, 1, 2]),
        (lambda labels: Image.fromarray(labels * 120), "png", [0, 1, 2]),
        (indexed, "png", [0, 1, 2]),
        (lambda labels: indexed(np.uint8([0, 255, 2])[labels]), "png", [0, 0, 2]),
        (lambda labels: Image.fromarray(COLOURS[labels]).quantize(), "png", [0, 1, 2]),
        (lambda labels: Image.fromarray(soft(COLOURS[labels])), "png", [0, 1, 2]),
    ],
)
def test_each_coding_gives_each_object_one_number_throughout(paint, suffix, numbers, tmp_path):
    write(tmp_path, paint, [f"mask {number}.{suffix}" for number in (8, 9, 10)])
    for view in with_masks(RECORDING, tmp_path).views:
        assert (view.labels() != np.array(numbers)[truth(view.frame)]).mean() < 0.002


def test_fewer_masks_go_by_the_numbers_of_frames_or_of_their_files(tmp_path):
    named = replace(RECORDING, views=tuple(replace(view, name=f"img{view.frame + 1}") for view in RECORDING.views))
    write(tmp_path, names=["take2_0001.png"])
    assert [view.labels() is not None for view in with_masks(RECORDING, tmp_path).views] == [False, True, False]
    assert [view.labels() is not None for view in with_masks(named, tmp_path).views] == [True, False, False]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"names": []}, "no masks there"),
        ({"names": ["7.png"]}, "7.png: there are 1 masks for 3 frames"),
        ({"names": ["mask.png"]}, "mask.png: there are 1 masks"),
        ({"names": ["a1.png", "b1.png"]}, "b1.png: there are 2 masks"),
        ({"paint": lambda labels: Image.fromarray(labels.T)}, "8.png: it is 72x96, but the frame is 96x72"),
        ({"paint": lambda labels: Image.fromarray(0 * labels)}, "every mask is empty"),
        ({"paint": lambda labels: Image.fromarray(labels == 0)}, "it marks the background"),
        ({"paint": lambda _: Image.fromarray(RECORDING.views[0].image())}, "on black"),
    ],
)
def test_unusable_masks_get_one_line(options, expected, tmp_path):
    with pytest.raises(InputError, match=expected):
        with_masks(RECORDING, write(tmp_path, **options))
