"""Writes the demo scene in the formats that the readers take."""

import json

import lzfse
import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from splat4d.demo.film import Shoot, film_video

SHOOT = Shoot(frames=12, width=96, height=72)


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
