"""Writes the demo scene as benchmarks, pose estimators and calibration tools lay it out. Each returns `--data`."""

import zipfile
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import OpenEXR
import pycolmap
from PIL import Image
from scipy.spatial.transform import Rotation

from splat4d.demo.film import Shoot

from recordings import (
    DISTORTION,
    bent,
    opencv_matrix,
    write_json,
    write_picture,
    write_takes,
    write_toml,
    write_video,
)

SHOOT = Shoot(frames=5, width=96, height=72)
FISHEYE = 0.05, -0.02, 0.01, 0.0
OPENGL = np.diag([1, -1, -1, 1])


def off_centre(camera):
    return replace(
        camera, intrinsics=camera.intrinsics + camera.intrinsics.new_tensor([[0, 0, 3], [0, 2, -2], [0] * 3])
    )


@cache
def true_view(frame, aside=0, centred=False):
    camera = SHOOT.path_camera(frame, aside)
    view = SHOOT.view(camera if centred else off_centre(camera), frame)
    return replace(view, read_image=cache(view.read_image), read_depth=cache(view.read_depth))


def true_views(**options):
    return [true_view(frame, **options) for frame in range(SHOOT.frames)]


def true_labels(view):
    return SHOOT.parts(SHOOT.hits(view.camera, view.frame)).astype(np.uint8)


def pose(camera):
    return camera.camera_from_world.numpy()


def lens(camera):
    return camera.intrinsics.numpy()[[0, 1, 0, 1], [0, 1, 2, 2]]


def write_dycheck(folder, iphone=True):
    """The pictures are at half the calibrated size. Nerfies has no splits, depth, co-visibility or extras."""
    metadata = {}
    for number, view in [(0, view) for view in true_views()] + [(1, true_view(frame, 10)) for frame in (1, 3)]:
        name, camera = f"{number}_{view.frame:05d}", view.camera
        metadata[name] = {"warp_id": view.frame, "appearance_id": view.frame, "camera_id": number}
        fx, fy, *centre = 2 * lens(camera)
        table = {"orientation": pose(camera)[:3, :3], "position": camera.position, "image_size": [192, 144]}
        table |= {"focal_length": fx, "pixel_aspect_ratio": fy / fx, "principal_point": centre, "skew": 0}
        table |= {"radial_distortion": [*DISTORTION[:2], 0], "tangential_distortion": DISTORTION[2:]}
        write_json(folder / f"camera/{name}.json", table)
        left = np.tile(np.uint8(255) * (np.arange(96) < 48), (72, 1))
        write_picture(folder / f"rgb/2x/{name}.png", np.dstack([bent(view.image(), camera), left]))
        if iphone and number:
            write_picture(folder / f"covisible/2x/val/{name}.png", left)
        elif iphone:
            (folder / "depth/2x").mkdir(parents=True, exist_ok=True)
            np.save(folder / f"depth/2x/{name}.npy", bent(view.depth(), camera, blend=cv2.INTER_NEAREST)[..., None])
    ids = {split: [name for name in metadata if name[0] == first] for split, first in (("train", "0"), ("val", "1"))}
    write_json(folder / "metadata.json", metadata)
    write_json(folder / "dataset.json", {"ids": [*metadata], "train_ids": ids["train"], "val_ids": ids["val"]})
    if iphone:
        write_json(folder / "extra.json", {"factor": 2, "fps": 60.0, "up": [0, 0, 1]})
        for split, names in ids.items():
            write_json(folder / f"splits/{split}.json", {"frame_names": names})
    return folder


def write_poses_bounds(folder, cameras):
    rows = []
    for camera in cameras:
        right, down, forward, centre = np.linalg.inv(pose(camera))[:3].T
        full_size = 2 * np.array([camera.height, camera.width, lens(camera)[0]])
        rows.append([*np.column_stack([down, right, -forward, centre, full_size]).ravel(), 1, 10])
    np.save(folder / "poses_bounds.npy", rows)


def write_nvidia(folder, tests="mv_images/{frame:05d}/cam{camera:02d}.jpg"):
    views = true_views(centred=True)
    for view in views:
        write_picture(folder / f"dense/images/{view.frame:05d}.png", view.image())
        write_picture(folder / f"dense/motion_masks/{view.frame:05d}.png", true_labels(view) > 0)
    for frame in 0, 3:
        write_picture(
            folder / "dense" / tests.format(frame=frame, camera=1), SHOOT.view(views[0].camera, frame).image()
        )
    write_poses_bounds(folder / "dense", [view.camera for view in views])
    return folder


def write_davis(folder):
    for view in true_views():
        write_picture(folder / f"JPEGImages/480p/cart/{view.frame:05d}.jpg", view.image())
    (folder / "Annotations/480p/cart").mkdir(parents=True)
    mask = Image.fromarray(true_labels(true_view(2)))
    mask.putpalette(np.random.default_rng(0).bytes(768))
    mask.save(folder / "Annotations/480p/cart/00002.png")
    return folder / "JPEGImages/480p/cart"


def write_vipe(folder):
    """Frame 1 has no pose, and the background is called sky."""
    for kind in "rgb", "pose", "intrinsics", "depth", "mask":
        (folder / kind).mkdir(parents=True)
    views = true_views()
    write_video(folder / "rgb/cart.mp4", [view.image() for view in views])
    posed = [view for view in views if view.frame != 1]
    np.savez(folder / "pose/cart.npz", data=np.linalg.inv([pose(v.camera) for v in posed]), inds=[0, 2, 3, 4])
    np.savez(folder / "intrinsics/cart.npz", data=[lens(view.camera) for view in views], inds=range(len(views)))
    (folder / "intrinsics/cart_camera.txt").write_text("".join(f"{view.frame}: PINHOLE\n" for view in views))
    (folder / "mask/cart.txt").write_text("1: cart\n200: sky\n")
    with zipfile.ZipFile(folder / "depth/cart.zip", "w") as maps, zipfile.ZipFile(folder / "mask/cart.zip", "w") as ids:
        for view in views:
            OpenEXR.File({}, {"Z": view.depth().astype("f2")}).write(str(folder / "scratch.exr"))
            write_picture(folder / "scratch.png", np.where(true_labels(view), true_labels(view), np.uint8(200)))
            for archive, suffix in (maps, "exr"), (ids, "png"):
                archive.write(folder / f"scratch.{suffix}", f"{view.frame:05d}.{suffix}")
                (folder / f"scratch.{suffix}").unlink()
    return folder


def write_depth_anything(folder, rows=3, without=()):
    views = true_views()
    arrays = {
        "image": [view.image() for view in views],
        "depth": [view.depth() for view in views],
        "extrinsics": np.float32([pose(view.camera)[:rows] for view in views]),
        "intrinsics": np.float32([view.camera.intrinsics.numpy() for view in views]),
    }
    (folder / "exports/npz").mkdir(parents=True)
    np.savez_compressed(folder / "exports/npz/results.npz", **{k: v for k, v in arrays.items() if k not in without})
    return folder


def write_dnerf(folder):
    for split, moments in ("train", range(5)), ("test", (0.75, 3)):
        frames = []
        for place, moment in enumerate(moments):
            view = true_view(moment, 10 * (split == "test"), centred=True)
            write_picture(
                folder / f"{split}/r_{place:03d}.png", np.dstack([view.image(), np.full((72, 96), 255, "u1")])
            )
            matrix = np.linalg.inv(pose(view.camera)) @ OPENGL
            frames.append({"file_path": f"./{split}/r_{place:03d}", "time": moment / 4, "transform_matrix": matrix})
        angle = 2 * np.arctan(48 / lens(view.camera)[0])
        write_json(folder / f"transforms_{split}.json", {"camera_angle_x": angle, "frames": frames})
    return folder


def write_nerfstudio(folder, timed=True):
    """With times, the names are in the opposite order."""
    frames = []
    for view in true_views():
        name = f"frame_{12 - view.frame if timed else 8 + view.frame}.png"
        write_picture(folder / "images" / name, bent(view.image(), view.camera))
        millimetres = np.uint16(bent(view.depth(), view.camera, blend=cv2.INTER_NEAREST) * 1000)
        write_picture(folder / "depth" / name, millimetres)
        files = {"file_path": f"images\\{name}", "depth_file_path": f"depth/{name}"}
        frames.append(files | {"transform_matrix": np.linalg.inv(pose(view.camera)) @ OPENGL})
        frames[-1] |= {"time": 7 + 0.1 * view.frame} if timed else {}
    top = dict(
        zip(["fl_x", "fl_y", "cx", "cy", "k1", "k2", "p1", "p2"], [*lens(view.camera), *DISTORTION], strict=True)
    )
    write_json(folder / "transforms.json", top | {"w": 96, "h": 72, "camera_model": "OPENCV", "frames": frames[::-1]})
    return folder


def write_colmap_model(folder, cameras, model="OPENCV", distortion=DISTORTION, binary=False):
    """`cameras` are by the names of their pictures."""
    files = {"cameras": "# Camera list\n", "images": "# Image list\n", "points3D": "# Point list\n"}
    for number, (name, camera) in zip(range(90, 0, -3), cameras.items(), strict=False):
        x, y, z, w = Rotation.from_matrix(pose(camera)[:3, :3]).as_quat()
        files["cameras"] += " ".join(map(str, [number, model, 96, 72, *lens(camera), *distortion])) + "\n"
        files["images"] += " ".join(map(str, [number, w, x, y, z, *pose(camera)[:3, 3], number, name])) + "\n\n"
    folder.mkdir(parents=True)
    for name, text in files.items():
        (folder / f"{name}.txt").write_text(text)
    if binary:
        pycolmap.Reconstruction(folder).write_binary(folder)
        for name in files:
            (folder / f"{name}.txt").unlink()


def write_colmap(folder, binary=True):
    """Frame 1 has no pose."""
    for view in true_views():
        write_picture(folder / f"images/{8 + view.frame}.JPG", bent(view.image(), view.camera))
    cameras = {f"{8 + view.frame}.JPG": view.camera for view in true_views() if view.frame != 1}
    write_colmap_model(folder / "sparse/0", cameras, binary=binary)
    return folder


def write_neural_3d_video(folder, rig):
    """The numbers have gaps."""
    cameras = write_takes(folder, rig, "cam0{}.mp4")
    (folder / "cam01.mp4").rename(folder / "cam00.mp4")
    write_poses_bounds(folder, cameras.values())
    return folder


def write_raw_panoptic(folder, rig, name="hdVideos/hd_00_0{}.mp4"):
    tables = [{"name": "01_01", "type": "vga"}, {"name": "00_00", "type": "hd"}]
    for number, camera in write_takes(folder, rig, name, distortion=DISTORTION).items():
        table = {"name": f"00_0{number}", "type": "hd", "resolution": [96, 72], "distCoef": [*DISTORTION, 0]}
        tables.append(table | {"K": opencv_matrix(camera), "R": pose(camera)[:3, :3], "t": pose(camera)[:3, 3:]})
    write_json(folder / "calibration_170221_cart.json", {"calibDataSource": "demo", "cameras": tables})
    return folder


def write_easymocap(folder, rig, volcap=False):
    """EasyVolcap's pictures are here at half the calibrated size."""
    name = "images/0{}/{:06d}.jpg" if volcap else "videos/0{}.mp4"
    cameras = write_takes(folder, rig, name, distortion=DISTORTION)
    intri, extri = (cv2.FileStorage(".yml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY) for _ in range(2))
    for number, camera in cameras.items():
        rotation = pose(camera)[:3, :3].copy()
        intri.write(f"K_0{number}", opencv_matrix(camera.resized(192, 144) if volcap else camera))
        intri.write(f"{'D' if volcap else 'dist'}_0{number}", np.array([[*DISTORTION, 0]]))
        extri.write(f"{'Rot' if volcap else 'R'}_0{number}", rotation if volcap else cv2.Rodrigues(rotation)[0])
        extri.write(f"T_0{number}", pose(camera)[:3, 3:].copy())
        if volcap:
            intri.write(f"W_0{number}", 192.0)
            intri.write(f"H_0{number}", 144.0)
    (folder / "intri.yml").write_text(intri.releaseAndGetString(), newline="\r\n")
    (folder / "extri.yml").write_text(extri.releaseAndGetString())
    return folder


def write_anipose(folder, rig):
    cameras = write_takes(folder, rig, "videos-raw/2019-vid01-cam{}.MOV", distortion=FISHEYE, fisheye=True)
    for video in list((folder / "videos-raw").iterdir()):
        video.rename(video.with_stem(video.stem[:-1] + " ABC"[int(video.stem[-1])]))
    (folder / "calibration").mkdir()

    def fields(number, _):
        return {"name": " ABC"[number], "fisheye": True}

    write_toml(folder / "calibration/calibration.toml", cameras, "cam_{}", FISHEYE, fields)
    return folder


def write_caliscope(folder, rig):
    """With a further camera, which is marked to be ignored."""
    cameras = write_takes(folder, rig, "cam_{}.mp4", distortion=DISTORTION)
    (folder / "cam_9.mp4").write_bytes((folder / "cam_1.mp4").read_bytes())

    def fields(number, matrix):
        return {"cam_id": number, "ignore": number == 9, "rotation": matrix[:3, :3].tolist()}

    write_toml(folder / "camera_array.toml", cameras | {9: cameras[1]}, "cameras.{}", [*DISTORTION, 0], fields)
    return folder


def write_colmap_rig(folder, rig, videos=True):
    """With folders, the model's pictures are renamed as 4DGaussians renames them."""
    name = "cam0{}.mp4" if videos else "cam0{}/frame_{:05d}.jpg"
    cameras = write_takes(folder, rig, name, distortion=FISHEYE, fisheye=True)
    pictures = {f"cam0{n}/0.png" if videos else f"image{n}.jpg": camera for n, camera in reversed(cameras.items())}
    write_colmap_model(folder / ("sparse/0" if videos else "sparse_"), pictures, "OPENCV_FISHEYE", FISHEYE, videos)
    return folder
