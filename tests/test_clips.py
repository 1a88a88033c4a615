"""Video as phones write it, and folders of frames."""

from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import ExifTags, Image

from dataparsers import limits
from dataparsers.formats import read_video
from dataparsers.video_file import VideoFile
from splat4d.errors import InputError

from recordings import write_video

CARD = np.array([[[200, 40, 40], [40, 160, 60], [30, 30, 30]], [[220, 170, 140], [50, 60, 210], [230, 230, 230]]], "u1")
PICTURE = CARD.repeat(32, 0).repeat(32, 1)
HEVC = {"name": "libx265", "options": {"crf": "5", "x265-params": "log-level=none:pools=1"}}


def assert_is_card(picture, card=CARD, atol=5):
    height, width, _ = picture.shape
    np.testing.assert_allclose(picture[height // 4 :: height // 2, width // 6 :: width // 3], card, atol=atol)


def counting(count):
    return [np.full((32, 48, 3), 5 * place, np.uint8) for place in range(count)]


def counted(picture):
    return round(picture.mean() / 5)


@pytest.mark.parametrize(
    ("name", "stored", "options", "size"),
    [
        ("IMG 1's é.MOV", np.rot90(PICTURE), {"rotation": -90}, (96, 64)),
        ("upside down.mp4", PICTURE[::-1, ::-1], {"rotation": 180}, (96, 64)),
        ("hevc.mov", PICTURE, HEVC | {"pix_fmt": "yuv420p10le", "colorspace": 1}, (96, 64)),
        ("full range.mp4", PICTURE, {"pix_fmt": "yuv420p", "color_range": 2, "colorspace": 1}, (96, 64)),
        ("odd.webm", PICTURE[:63, :95], {"name": "libvpx-vp9", "pix_fmt": "yuv420p", "options": {}}, (95, 63)),
        ("wide pixels.mp4", PICTURE[:, ::2], {"sample_aspect_ratio": Fraction(2)}, (96, 64)),
        ("both.mp4", np.rot90(PICTURE)[::2], {"sample_aspect_ratio": Fraction(1, 2), "rotation": -90}, (96, 64)),
        ("4k.mp4", CARD.repeat(1080, 0).repeat(1280, 1), {"options": {"preset": "ultrafast"}}, (3840, 2160)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_video_is_read_as_a_player_shows_it(name, stored, options, size, tmp_path):
    recording = read_video(write_video(tmp_path / name, [stored] * 2, **options))
    assert not recording.posed and [view.size for view in recording.views] == [size] * 2
    assert_is_card(recording.views[1].image())


@pytest.mark.skipif(av.library_versions["libswscale"] < (10,), reason="this FFmpeg does not convert HDR")
def test_hdr_greys_come_out_as_ordinary_ones(tmp_path):
    """BT.2408 puts 18% grey at 38% of the HLG signal, and white at 75%."""
    signal, shown = (np.tile(np.array(row, "u1")[:, None], (2, 1, 3)) for row in ([0, 97, 191], [0, 110, 255]))
    hlg = HEVC | {"pix_fmt": "yuv420p10le", "colorspace": 9, "color_trc": 18, "color_primaries": 9}
    file = write_video(tmp_path / "hlg.mov", [signal.repeat(32, 0).repeat(32, 1)], **hlg)
    assert_is_card(read_video(file).views[0].image(), shown, atol=8)


def test_frame_numbers_skip_dropped_frames_and_shorten_a_pause(tmp_path):
    ticks = np.array([0, 1.1, 1.9, 3, 5, 6, 7, 107, 108, 109])
    recording = read_video(write_video(tmp_path / "clip.mp4", counting(10), fps=60, seconds=ticks / 25))
    assert [view.frame for view in recording.views] == [0, 1, 2, 3, 5, 6, 7, 11, 12, 13]
    assert [counted(view.image()) for view in recording.views] == list(range(10))
    assert recording.fps == pytest.approx(25)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
@pytest.mark.parametrize("alone", [True, False])
def test_pictures_can_be_read_in_any_order(suffix, alone, tmp_path):
    video = VideoFile(write_video(tmp_path / f"clip.{suffix}", counting(40)), alone)
    places = [*np.random.default_rng(0).integers(0, 40, 60), 39, 39, 0, *range(40)]
    assert [counted(video.read(place)) for place in places] == places


def test_readers_that_overtake_each_other_decode_each_picture_once(tmp_path):
    video = VideoFile(write_video(tmp_path / "clip.mp4", counting(40)), alone=True)
    video.read(0)
    video._file = None  # so it cannot seek
    places = [start + step for start in range(0, 40, 8) for step in (6, 1, 0, 7, 3, 3, 2, 5, 4)]
    assert [counted(video.read(place)) for place in places] == places


@pytest.mark.parametrize(
    ("name", "container", "expected"),
    [
        ("a.mp4", None, "a.mp4: cannot be read as a video"),
        ("a.mp4", {"movflags": "faststart"}, "a.mp4: it is cut short"),
        ("a.mkv", None, "a.mkv: it is cut short"),
        ("a.avi", None, "a.avi: it is cut short"),
    ],
)
def test_a_truncated_video_is_refused_at_once(name, container, expected, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (45, 32, 32, 3), np.uint8)
    file = write_video(tmp_path / name, noise, container=container)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(InputError, match=expected):
        read_video(file)


def test_a_playlist_named_as_a_video_is_not_followed(tmp_path):
    write_video(tmp_path / "other.mp4", counting(3))
    (tmp_path / "clip.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(InputError, match="cannot be read as a video"):
        read_video(tmp_path / "clip.mp4")


def write_frames(folder, names):
    for name, image in zip(names, counting(len(names)), strict=True):
        Image.fromarray(image).save(folder / name)
    return folder


def test_frames_are_in_natural_order_among_stray_files(tmp_path):
    write_frames(tmp_path, [f"f{number}.{'PNG' if number % 2 else 'jpeg'}" for number in range(1, 13)])
    for name in ".DS_Store", "._f1.PNG", "Thumbs.db", "notes.txt":
        (tmp_path / name).write_text("stray")
    recording = read_video(tmp_path)
    assert not recording.posed
    assert [(view.frame, counted(view.image())) for view in recording.views] == [(i, i) for i in range(12)]


def test_alpha_grey_deep_and_turned_pictures_give_the_plain_result(tmp_path):
    grey, exif, alpha = PICTURE[..., 0], Image.Exif(), np.full((64, 96), 255, np.uint8)
    exif[ExifTags.Base.Orientation], alpha[:32] = 6, 0
    Image.fromarray(np.dstack([PICTURE, alpha])).save(tmp_path / "0.png")
    Image.fromarray(grey).save(tmp_path / "1.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "2.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "3.tif")
    Image.fromarray(np.rot90(PICTURE)).save(tmp_path / "4.jpg", exif=exif, quality=98)
    Image.fromarray(np.rot90(PICTURE)).save(tmp_path / "5.png", exif=exif)
    Image.fromarray(np.rot90(PICTURE)).save(tmp_path / "6.tif", exif=exif)
    Image.fromarray(PICTURE).quantize().save(tmp_path / "7.png")
    cards = [CARD * [[[0]], [[1]]], *[CARD[..., [0, 0, 0]]] * 3, *[CARD] * 4]
    for view, card in zip(read_video(tmp_path).views, cards, strict=True):
        assert view.size == (96, 64)
        assert_is_card(view.image(), card)


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda folder: (folder / "4.png").unlink(), "missing between 3.png and 5.png"),
        (lambda folder: write_frames(folder, ["4.jpg"]), "4.png: 4.jpg is the same frame"),
        (lambda folder: (folder / "4.png").write_text("junk"), "4.png: cannot be read as a picture"),
        (lambda folder: Image.new("L", (9, 9)).save(folder / "4.png"), "4.png: it is 9x9, but 0.png is 48x32"),
        (lambda folder: Image.new("1", (9000, 9000)).save(folder / "0.png"), "9000x9000, but must have from 1 to"),
    ],
)
def test_a_broken_folder_of_frames_is_refused_at_once(damage, expected, tmp_path):
    damage(write_frames(tmp_path, [f"{frame}.png" for frame in range(8)]))
    with pytest.raises(InputError, match=expected):
        read_video(tmp_path)


def test_a_folder_with_one_video_is_that_video_whatever_lies_beside_it(tmp_path):
    for name in "masks", "depth":
        (tmp_path / name).mkdir()
        write_frames(tmp_path / name, ["0.png", "1.png"])
    write_video(tmp_path / "clip.mp4", counting(3))
    assert len(read_video(tmp_path).views) == 3


def test_too_many_frames_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FRAMES", 2)
    for path in write_frames(tmp_path, ["0.png", "1.png", "2.png"]), write_video(tmp_path / "a.mp4", counting(3)):
        with pytest.raises(InputError, match="more than 2 frames"):
            read_video(path)
