import math
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from pcbench import Clouds, InputError, Problem, transforms
from pcbench.batch import Images
from pcbench.evaluation.plans import CORRUPTIONS
from pcbench.transforms import Draws, parse_transform
from pcbench.transforms.geometry import Rotation, linear_map
from pcbench.transforms.images import turned
from tests.helpers import DEVICES

OBJECTS = Problem(classes=("a",), features=("colors",), num_points=1024)
SCENES = OBJECTS.model_copy(update={"task": "scene_segmentation"})
# Those for images or for scenes alone have their own tests.
TRANSFORMS = {n: t for n, t in transforms.TRANSFORMS.items() if n not in ("resolution", "merge")}
LEVELS = dict.fromkeys(TRANSFORMS, 0.3) | {"rotation": 90, "scale": 1.5, "points": 20}


def sphere(count, size):
    """Points on the unit sphere. Each is its own normal, and its label is its index."""
    positions = torch.nn.functional.normalize(torch.randn(count, size, 3), dim=2)
    labels = torch.arange(size).expand(count, -1)
    return Clouds.from_dense(positions, normals=positions, colors=positions.abs(), labels=labels)


def apply(name, level, clouds, problem=OBJECTS, **options):
    transform = parse_transform(name, {"level": level, **options}, problem, name)
    return transform(clouds, Draws(clouds.ids), problem)


def corrupt(name, severity, clouds):
    options, levels = CORRUPTIONS[name]
    return apply(name, levels[severity - 1], clouds, **options)


def indices(clouds):
    return clouds.fields["labels"].view(len(clouds), -1)


def test_draws_are_splitmix64():
    from pcbench.transforms.draws import _STRIDE, _mix

    assert _mix(torch.tensor(_STRIDE)).item() % 2**64 == 0xE220A8397B1DCDAF  # its first output


def test_draws_are_uniform_and_independent():
    draws = Draws(torch.arange(20_000))
    forks = [draws, draws.fork(1), draws.fork(torch.tensor(1)), draws.fork("1")]
    values = torch.cat([fork.uniform("u", 2) for fork in forks], dim=1)
    assert values.mean().item() == pytest.approx(0.5, abs=0.005)
    assert_close(values.T.corrcoef(), torch.eye(8), atol=0.03, rtol=0)
    assert draws.normal("n").std().item() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", [name for name, kind in TRANSFORMS.items() if not kind.MIXES])
def test_a_cloud_gets_the_same_change_in_any_batch_on_any_device(name, device):
    clouds = sphere(3, 64)
    alone = apply(name, LEVELS[name], clouds[1:2])
    for batch in (
        clouds[torch.tensor([2, 0, 1])],
        Clouds.concatenate([sphere(2, 30), clouds[1:2]]),
    ):
        changed = apply(name, LEVELS[name], batch.to(device))[2:].to("cpu")
        assert_close((changed.positions, changed.fields), (alone.positions, alone.fields))
    others = [
        apply(name, LEVELS[name], replace(clouds[1:2], ids=torch.tensor([n]))) for n in range(6)
    ]
    assert len({(c.positions + c.fields["colors"]).sum().item() for c in others}) > 1


@pytest.mark.parametrize("name", TRANSFORMS)
def test_the_identity_level_changes_nothing(name):
    clouds = sphere(2, 1024)
    assert apply(name, {"scale": 1, "points": 1024}.get(name, 0), clouds) is clouds


@pytest.mark.parametrize("problem", [OBJECTS, SCENES], ids=["objects", "scenes"])
@pytest.mark.parametrize("size", [1, 2, 64])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_the_hardest_level_leaves_finite_points(name, size, problem):
    changed = apply(name, {"rotation": 180, "scale": 2}.get(name, 1), sphere(2, size), problem)
    assert min(changed.layout.sizes) > 0
    for values in (changed.positions, *changed.fields.values()):
        assert len(values) == sum(changed.layout.sizes) and values.isfinite().all()


@pytest.mark.parametrize(
    "name", ["points", "dropout_global", "dropout_local", "occlusion", "point_dropout", "beam_loss"]
)
def test_fields_follow_their_points(name):
    clouds = sphere(1, 64)
    changed = apply(name, LEVELS[name], clouds)
    kept = changed.fields["labels"]
    assert len(kept.unique()) < 64
    assert changed.positions.equal(clouds.positions[kept])
    assert changed.fields["normals"].equal(changed.positions)
    assert name == "point_dropout" or (kept.diff() > 0).all()


def test_normals_stay_normal():
    def mapped(matrix, normal):
        clouds = Clouds.from_dense(torch.tensor([[normal]]), normals=torch.tensor([[normal]]))
        changed = linear_map(clouds, matrix[None])
        return changed.positions[0].tolist(), changed.fields["normals"][0].tolist()

    turn = torch.tensor([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
    assert mapped(turn, [1.0, 0, 0]) == ([0, 1, 0], [0, 1, 0])
    stretched = mapped(torch.tensor([2.0, 1, 1]).diag(), [0.5**0.5, 0.5**0.5, 0])[1]
    assert stretched == pytest.approx([0.447, 0.894, 0], abs=1e-3)
    assert mapped(torch.tensor([-1.0, 1, 1]).diag(), [1.0, 0, 0]) == ([-1, 0, 0], [-1, 0, 0])
    clouds = sphere(2, 8)
    assert apply("translation", 1, clouds).fields["normals"].equal(clouds.fields["normals"])


def rotations(mode, level, up_axis="z"):
    problem = Problem(classes=("a",), up_axis=up_axis)
    return Rotation(level=level, mode=mode).matrices(Draws(torch.arange(20_000)), problem)


def angles(matrices):
    return ((matrices.diagonal(dim1=1, dim2=2).sum(dim=1) - 1) / 2).clamp(-1, 1).acos()


@pytest.mark.parametrize("mode", ["so3", "up", "tilt", "elevation_azimuth", "euler"])
def test_rotations_are_rotations(mode):
    matrices = rotations(mode, 135)
    assert_close(matrices @ matrices.mT, torch.eye(3).expand_as(matrices))
    assert (matrices.det() > 0).all()


def test_so3_at_180_is_uniform_over_orientations():
    matrices = rotations("so3", 180)
    assert_close(matrices.square().mean(dim=0), torch.full((3, 3), 1 / 3), atol=0.01, rtol=0)
    assert matrices.mean(dim=0).abs().max() < 0.015


@pytest.mark.parametrize("level", [15, 90, 180])
def test_so3_angles_have_the_stated_density(level):
    found, limit = angles(rotations("so3", level)).sort().values, math.radians(level)
    cumulative = (found - found.sin()) / (limit - math.sin(limit))
    assert_close(cumulative, torch.linspace(0, 1, 20_000), atol=0.012, rtol=0)


@pytest.mark.parametrize("up", range(3))
def test_modes_respect_the_up_axis(up):
    assert_close(rotations("up", 180, "xyz"[up])[:, up, up], torch.ones(20_000))
    tilts = rotations("tilt", 30, "xyz"[up])
    assert_close(tilts[:, up, up], angles(tilts).cos())
    assert math.degrees(angles(tilts).max()) == pytest.approx(30, abs=0.1)
    lifted = rotations("elevation_azimuth", 180, "xyz"[up])[:, up, up]
    assert lifted.min() > -1e-6 and lifted.square().mean().item() == pytest.approx(0.5, abs=0.01)


def test_fewer_points_nest_and_cover_the_cloud():
    clouds = sphere(1, 1000)
    few, more = (set(indices(apply("points", n, clouds))[0].tolist()) for n in (50, 100))
    assert few < more and len(more) == 100
    assert 30 < sum(index < 500 for index in more) < 70
    assert apply("points", 0.1, clouds, SCENES).size == 100


@pytest.mark.parametrize("severity", range(1, 6))
def test_corruptions_have_modelnet_cs_sizes_and_strengths(severity):
    clouds = sphere(16, 1024)
    found = {name: corrupt(name, severity, clouds) for name in CORRUPTIONS}
    assert {
        name: changed.size - 1024 for name, changed in found.items() if changed.size != 1024
    } == {
        "dropout_global": -128 - 128 * severity,
        "dropout_local": -100 * severity,
        "add_global": 10 * severity,
        "add_local": 100 * severity,
    }
    assert (found["jitter"].dense - clouds.dense).std().item() == pytest.approx(
        0.01 * severity, rel=0.02
    )
    assert found["scale"].dense.norm(dim=2).amax(dim=1) == pytest.approx(1)
    assert found["scale"].dense.mean(dim=1).abs().max() < 1e-6
    for name in ("add_global", "add_local"):
        assert found[name].dense[:, :1024].equal(clouds.dense)
        assert found[name].dense.norm(dim=2).max() < 1 + 1e-6
        assert (indices(found[name])[:, 1024:] == -1).all()
    assert all(
        corrupt(name, severity, sphere(2, 64)).positions.isfinite().all() for name in CORRUPTIONS
    )


def test_outliers_fill_the_ball_evenly():
    added = apply("add_global", 1, sphere(8, 1024)).dense[:, 1024:]
    assert (added.norm(dim=2) < 0.5).float().mean().item() == pytest.approx(1 / 8, abs=0.015)


def test_local_dropout_cuts_one_to_seven_holes():
    line = torch.linspace(0, 1, 1024)[None, :, None].expand(300, -1, 3)
    clouds = Clouds.from_dense(line, labels=torch.arange(1024).expand(300, -1))
    kept = torch.nn.functional.pad(indices(corrupt("dropout_local", 1, clouds)) + 1, (1, 0))
    holes = (kept.diff() > 1).sum(dim=1) + (kept[:, -1] < 1024)
    assert holes.unique().tolist() == [1, 2, 3, 4, 5, 6, 7]


def test_occlusion_keeps_the_side_that_faces_the_viewer():
    seen = apply("occlusion", 0.5, sphere(32, 1024))
    towards = seen.dense.mean(dim=1) * -Draws(seen.ids).direction("view")
    assert (towards.sum(dim=1) > 0.4).all()  # a hemisphere's centroid lies at 0.5


def test_beam_loss_drops_whole_beams():
    elevation = torch.linspace(-0.4, 0.05, 64).repeat_interleave(10)
    azimuth, reach = torch.rand(640) * 6.28, 2 + 40 * torch.rand(640, 1)
    rays = torch.stack([azimuth.cos(), azimuth.sin(), elevation.tan()], dim=1) * reach
    scan = Clouds.from_dense(rays[None], labels=torch.arange(640)[None] // 10)
    per_beam = apply("beam_loss", 0.25, scan, SCENES).fields["labels"].bincount(minlength=64)
    assert per_beam.sort().values.tolist() == [0] * 16 + [10] * 48


def test_color_loss_blackens_a_share_and_needs_colors():
    colors = apply("color_loss", 0.25, sphere(8, 1024), SCENES).fields["colors"]
    assert (colors == 0).all(dim=1).float().mean().item() == pytest.approx(0.25, abs=0.02)
    with pytest.raises(InputError, match="needs colours"):
        apply("color_loss", 0.25, sphere(1, 4), Problem(classes=("a",)))


def test_thinning_leaves_half_whole_and_reaches_its_level():
    sizes = torch.tensor(apply("thinning", 0.97, sphere(400, 1024)).layout.sizes)
    assert (sizes == 1024).float().mean().item() == pytest.approx(0.5, abs=0.07)
    assert (sizes.min(), len(sizes.unique())) == (31, 9)


def test_warp_is_smooth_and_no_linear_map():
    clouds = sphere(8, 500)
    warped = apply("warp", 1, clouds)
    assert warped.dense.norm(dim=2).amax(dim=1) == pytest.approx(1)
    close = torch.cdist(clouds.dense, clouds.dense) < 0.05
    assert torch.cdist(warped.dense, warped.dense)[close].max() < 0.25
    linear = clouds.dense @ torch.linalg.lstsq(clouds.dense, warped.dense).solution
    assert (linear - warped.dense).norm(dim=2).mean() > 0.03
    assert warped.fields["normals"].norm(dim=1) == pytest.approx(1)


def test_mix_moves_in_an_undistorted_patch_with_its_labels():
    clouds = sphere(200, 64)
    clouds = clouds.with_fields(labels=torch.arange(200 * 64))
    mixed = apply("mix", 0.5, clouds)
    origin = indices(mixed)
    foreign = origin // 64 != torch.arange(200)[:, None]
    assert foreign.any(dim=1).float().mean().item() == pytest.approx(0.5, abs=0.1)
    assert foreign.sum(dim=1).max() <= 32
    shifts = mixed.dense - clouds.positions[origin]
    assert not shifts[~foreign].any()
    assert all(
        len(own[mask].round(decimals=3).unique(dim=0)) <= 2
        for own, mask in zip(shifts, foreign, strict=True)
    )


def test_clouds_of_equal_size_mix_within_a_ragged_batch():
    clouds = Clouds.concatenate([sphere(4, 64), sphere(1, 9), sphere(4, 64)])
    mixed = apply("mix", 1, clouds)
    assert mixed.layout == clouds.layout and not mixed[:4].positions.equal(clouds[:4].positions)


def test_merging_joins_neighbours_and_flipping_keeps_the_height():
    scenes = Clouds.concatenate([sphere(1, size) for size in (3, 4, 5)])
    merged = apply("merge", 1, scenes, SCENES)
    assert merged.layout.sizes == (7, 5) and merged.positions.equal(scenes.positions)
    flipped = apply("flip", 1, scenes, SCENES)
    assert_close(flipped.positions, scenes.positions * torch.tensor([-1, -1, 1]))
    assert_close(flipped.fields["normals"], flipped.positions)


def test_images_turn_and_lose_detail_at_their_own_size():
    problem, ids = Problem(classes=("a",), images=True), torch.arange(2)
    pixels = torch.randint(256, (9, 9), dtype=torch.uint8)
    assert turned(pixels, math.pi / 2).equal(pixels.rot90())
    images = Images((pixels, pixels.repeat(2, 3)), ids, ids)
    for name, level in (("rotation", 90), ("resolution", 0.25)):
        changed = apply(name, level, images, problem)
        assert changed.pixels[1].equal(apply(name, level, images[1:], problem).pixels[0])
        assert changed.layout == images.layout and not changed.pixels[0].equal(pixels)
    assert changed.pixels[1].float().std() < pixels.float().std() / 2
    with pytest.raises(InputError, match="jitter is for clouds"):
        apply("jitter", 0.1, images, problem)
