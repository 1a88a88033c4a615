import numpy as np
import torch

from splat4d.demo.film import Shoot, film_rig
from splat4d.demo.world import LATE, Part, solids_at
from splat4d.priors.flow import sample

SHOOT = Shoot(frames=21, width=160, height=120)


def pixels_of(part, frame):
    return (SHOOT.parts(SHOOT.hits(SHOOT.path_camera(frame), frame)) == part).sum()


def test_every_part_is_filmed_and_the_ball_hides_for_a_while():
    assert all(pixels_of(part, 6) + pixels_of(part, 15) > 40 for part in Part)
    ball = np.array([pixels_of(Part.BALL, frame) for frame in range(SHOOT.frames)])
    hidden = np.flatnonzero(ball == 0)
    assert len(hidden) >= 2 and ball[: hidden[0]].max() > 100 and ball[hidden[1] :].max() > 100


def poses(part, time):
    return np.array([solid.world_from_solid for solid in solids_at(time) if solid.part == part])


def test_the_crate_starts_late_the_lid_stays_on_its_hinge_and_the_stalk_bends():
    assert np.array_equal(poses(Part.CRATE, 0), poses(Part.CRATE, LATE))
    assert not np.allclose(poses(Part.CRATE, LATE), poses(Part.CRATE, 1), atol=0.1)
    shut, open_ = (np.linalg.inv(poses(Part.CART, time)[0]) @ poses(Part.LID, time)[0] for time in (0, 0.5))
    np.testing.assert_allclose(shut @ [0.3, 0.2, 0, 1], open_ @ [0.3, 0.2, 0, 1], atol=1e-9)
    assert not np.allclose(shut, open_, atol=0.1)
    straight, bent = (np.linalg.inv(poses(Part.STALK, time)[0]) @ poses(Part.STALK, time)[-1] for time in (0.4, 0.1))
    assert not np.allclose(straight, bent, atol=0.1)


def test_a_track_keeps_its_colour_while_it_is_visible():
    tracks, colours = SHOOT.tracks(), []
    both = tracks.visible[2] & tracks.visible[8]
    for frame in 2, 8:
        camera = SHOOT.path_camera(frame)
        pixels = camera.to("cpu").project(tracks.positions[frame, both])[0]
        colours.append(sample(SHOOT.view(camera, frame).image(), pixels[None]))
    assert 100 < both.sum() < len(both)
    assert (colours[0] - colours[1]).abs().median() < 6


def test_the_rigs_cameras_agree_on_where_surfaces_are():
    first, second = (film_rig(12, SHOOT).rig[name][4] for name in ("ring00", "ring01"))
    points = first.camera.unproject(first.camera.pixel_centres(), torch.from_numpy(SHOOT.hits(first.camera, 4).depth))
    assert 0.3 < SHOOT.sees(second.camera, 4, points.numpy()).mean() < 0.95
