"""A phone's video and nothing else, through the real commands, with no model to be had."""

import shutil

import av
import numpy as np
from PIL import Image

from splat4d.demo.film import Shoot, film_video

from commands import raw, run
from videos import true_labels

SHOOT = Shoot(frames=40, width=192, height=144)
VIEWS = film_video(SHOOT).views[20:32]


def write_clip(file):
    with av.open(file, "w") as video:
        stream = video.add_stream("libx264", 30, options={"crf": "12"})
        stream.codec_context.width, stream.codec_context.height = VIEWS[0].size
        for view in VIEWS:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(view.image(), "rgb24")))
        video.mux(stream.encode())


def test_a_bare_video_trains_writes_nothing_beside_itself_and_renders_once_it_and_the_cache_are_gone(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (data := tmp_path / "my videos").mkdir()
    write_clip(data / "clip.MOV")
    options = "--vis tensorboard --max-num-iterations 400 video-data --holdout-every 8"
    output = run("ns-train", "minute4d", "--data", data / "clip.MOV", *options.split(), cwd=tmp_path)
    assert output.count("this model cannot be loaded") == 2 and "Finding the cameras" in output
    assert float(output.split("PSNR ")[1].split()[0]) > 28 and [file.name for file in data.iterdir()] == ["clip.MOV"]
    (trained,) = tmp_path.glob("outputs/clip/minute4d/*")
    assert np.asarray(Image.open(trained / "overview.png")).std() > 20

    for folder in data, tmp_path / "cache":
        shutil.rmtree(folder)
    run(
        "ns-render",
        "dataset",
        "--load-config",
        trained / "config.yml",
        "--rendered-output-names",
        "raw-rgb",
        cwd=tmp_path,
    )
    assert np.abs(raw(tmp_path / "renders/test/raw-rgb/00004.npy.gz") - VIEWS[4].image() / 255).mean() < 0.03


def test_ones_own_masks_number_the_parts(tmp_path):
    write_clip(tmp_path / "clip.mp4")
    (tmp_path / "masks").mkdir()
    for frame, view in enumerate(VIEWS):
        Image.fromarray(true_labels(SHOOT, view)).save(tmp_path / f"masks/{frame}.png")
    options = "--data clip.mp4 --vis tensorboard --max-num-iterations 300 video-data --masks masks --depth-model None"
    assert "cannot be loaded" not in run("ns-train", "minute4d", *options.split(), cwd=tmp_path)
    (config,) = tmp_path.glob("outputs/clip/minute4d/*/config.yml")
    run("ns-render", "dataset", "--load-config", config, "--rendered-output-names", "raw-part_id", cwd=tmp_path)
    found = raw(tmp_path / "renders/test/raw-part_id/00006.npy.gz")[..., 0]
    assert (found == true_labels(SHOOT, VIEWS[6])).mean() > 0.95
