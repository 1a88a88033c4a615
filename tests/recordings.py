"""Writes the demo scene in the formats that the readers take."""

import json
from fractions import Fraction

import av
import cv2
import lzfse
import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from splat4d.demo.film import Shoot, film_video

SHOOT = Shoot(frames=12, width=96, height=72)
DISTORTION = -0.2, 0.05, 0.004, -0.003


def filmed(shoot):
    views = film_video(shoot).views
    images, depths = np.stack([view.image() for view in views]), np.stack([view.depth() for view in views])
    poses = np.stack([view.camera.camera_from_world.numpy() for view in views])
    return images, depths, poses, views[0].camera.intrinsics.numpy()


def write_record3d(folder, shoot=SHOOT):
    images, depths, poses, intrinsics = filmed(shoot)
    (folder / "rgbd").mkdir(parents=True)
    for frame, (image, depth) in enumerate(zip(images, depths, strict=True)):
        Image.fromarray(image).save(folder / f"rgbd/{frame}.jpg", quality=98, subsampling=0)
        (folder / f"rgbd/{frame}.depth").write_bytes(lzfse.compress(depth.tobytes()))
    opengl = np.linalg.inv(poses) @ np.diag([1, -1, -1, 1])
    rows = np.hstack([Rotation.from_matrix(opengl[:, :3, :3]).as_quat(), opengl[:, :3, 3]])
    sizes = {"w": shoot.width, "h": shoot.height, "dw": shoot.width, "dh": shoot.height}
    (folder / "metadata").write_text(
        json.dumps({**sizes, "fps": 30, "K": intrinsics.T.ravel().tolist(), "poses": rows.tolist()})
    )
    return folder


def write_megasam_npz(file, shoot=SHOOT, **changes):
    images, depths, poses, intrinsics = filmed(shoot)
    arrays = {
        "images": images,
        "depths": depths.astype("f2"),
        "intrinsic": intrinsics,
        "cam_c2w": np.linalg.inv(poses).astype("f"),
    }
    np.savez(file, **{key: value for key, value in (arrays | changes).items() if value is not None})
    return file


def write_megasam_folder(folder, shoot=SHOOT):
    images, depths, poses, intrinsics = filmed(shoot)
    parts = np.stack([shoot.parts(shoot.hits(shoot.path_camera(frame), frame)) for frame in range(shoot.frames)])
    folder.mkdir(parents=True)
    np.save(folder / "images.npy", images[..., ::-1].transpose(0, 3, 1, 2))
    np.save(folder / "disps.npy", 1 / (depths + 1e-6))
    np.save(folder / "poses.npy", np.hstack([poses[:, :3, 3], Rotation.from_matrix(poses[:, :3, :3]).as_quat()]))
    np.save(folder / "intrinsics.npy", np.tile(intrinsics[[0, 1, 0, 1], [0, 1, 2, 2]], (shoot.frames, 1)))
    np.save(folder / "motion_prob.npy", (parts[:, 4::8, 4::8] == 0).astype("f"))
    return folder


def write_panoptic(folder, recording):
    for split, names in ("train", recording.rig.keys() - recording.test_cameras), ("test", recording.test_cameras):
        ids = [number for number, name in enumerate(recording.rig) if name in names]
        frames = list(zip(*([*recording.rig.values()][number] for number in ids), strict=True))
        files = [[f"{number}/{views[0].frame:06d}.jpg" for number in ids] for views in frames]
        for views, row in zip(frames, files, strict=True):
            for view, file in zip(views, row, strict=True):
                (folder / "ims" / file).parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(view.image()).save(folder / "ims" / file, quality=98, subsampling=0)
        metadata = {
            **dict(zip("wh", frames[0][0].size, strict=True)),
            "k": [[view.camera.intrinsics.tolist() for view in views] for views in frames],
            "w2c": [[view.camera.camera_from_world.tolist() for view in views] for views in frames],
            "fn": files,
            "cam_id": [ids] * len(frames),
        }
        (folder / f"{split}_meta.json").write_text(json.dumps(metadata))
    return folder


def write_video(file, images, fps=30, seconds=None, rotation=0, container=None, **codec):
    """`codec` sets attributes of the encoder; `seconds` gives each picture's time."""
    codec = {"pix_fmt": "yuv444p", "options": {"crf": "5", "g": "5", "bf": "2"}} | codec
    with av.open(str(file), "w", options=container) as video:
        stream = video.add_stream(codec.pop("name", "libx264"), fps)
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        for key, value in (codec | ({} if seconds is None else {"time_base": Fraction(1, 600)})).items():
            setattr(stream.codec_context, key, value)
        if rotation:
            stream.set_display_rotation(rotation)
        for place, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame = frame.reformat(
                format=codec["pix_fmt"],
                dst_colorspace=codec.get("colorspace"),
                dst_color_range=codec.get("color_range"),
            )
            if seconds is not None:
                frame.pts, frame.time_base = round(600 * seconds[place]), Fraction(1, 600)
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return file


def opencv_matrix(camera):
    return camera.intrinsics.numpy() - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]


def bent(picture, camera, distortion=DISTORTION, fisheye=False, blend=cv2.INTER_CUBIC):
    """As a lens with that distortion would have shown it."""
    pixels, matrix = camera.pixel_centres().numpy().reshape(-1, 1, 2) - 0.5, opencv_matrix(camera)
    sources = (cv2.fisheye if fisheye else cv2).undistortPoints(pixels, matrix, np.array(distortion), P=matrix)
    sources = sources.astype("f").reshape(camera.height, camera.width, 2)
    return cv2.remap(picture, sources, None, blend, borderMode=cv2.BORDER_REPLICATE)


def write_picture(file, picture):
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture).save(file, quality=98, subsampling=0)


def write_json(file, table):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(table, indent=1, default=lambda array: array.tolist()))


def write_takes(folder, recording, name, **lens):
    """`name` has a place for the camera's number, from 1, and if it is a picture's, one for the frame's."""
    for number, views in enumerate(recording.rig.values(), 1):
        images = [bent(view.image(), view.camera, **lens) if lens else view.image() for view in views]
        if name.count("{") == 1:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_video(folder / name.format(number), images)
        else:
            for frame, image in enumerate(images):
                write_picture(folder / name.format(number, frame), image)
    return {number: views[0].camera for number, views in enumerate(recording.rig.values(), 1)}


def write_toml(file, cameras, title, distortion, fields):
    """`fields` gives the keys of a camera's table that differ between the tools."""
    lines = []
    for number, camera in cameras.items():
        pose = camera.camera_from_world.numpy()
        table = {
            "size": [float(camera.width), float(camera.height)],
            "matrix": opencv_matrix(camera).tolist(),
            "distortions": distortion,
            "rotation": Rotation.from_matrix(pose[:3, :3]).as_rotvec().tolist(),
            "translation": pose[:3, 3].tolist(),
        } | fields(number, pose)
        lines += [f"[{title.format(number)}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
    file.write_text("\n".join([*lines, "[metadata]", "error = 0.0", ""]))


def write_toml_rig(folder, recording):
    """As Pose2Sim's own example: the tables are not named as the videos are."""
    cameras = write_takes(folder, recording, "videos/cam{}.mp4", distortion=DISTORTION)

    def fields(number, _):
        return {"name": f"int_cam{number}_img", "fisheye": False}

    write_toml(folder / "Calib.toml", cameras, "int_cam{}_img", DISTORTION, fields)
    return folder
