import pytest
import torch
from torch.testing import assert_close

import pcbench
from pcbench import Clouds, Evaluator, Problem
from pcbench.evaluation.evaluator import EvaluationSettings
from pcbench.evaluation.inferers import by_fragments, by_tiles
from tests.helpers import randomise

SCENES = Problem(task="scene_segmentation", classes=("a", "b", "c"))


def scene(points):
    return Clouds.from_dense(torch.rand(1, points, 3) * torch.tensor([6, 4, 0.2]))


@pytest.mark.parametrize("limit", [64, 999, 5000])
def test_tiles_score_every_point_within_their_limit(limit):
    whole, sizes = scene(1000), []

    def own_position(tile):
        sizes.append(tile.size)
        return tile.positions

    assert by_tiles(own_position, whole, limit, 0.5).equal(whole.positions)
    assert max(sizes) == min(limit, 1000)


def test_a_tile_shows_its_points_their_neighbours():
    def crowding(tile):
        return (torch.cdist(tile.positions, tile.positions) < 0.1).sum(dim=1, keepdim=True)

    whole = scene(3000)
    assert by_tiles(crowding, whole, 800, 0.5).equal(crowding(whole))


def test_fragments_give_each_point_its_own_score_or_its_voxels():
    whole = scene(500)
    once, thorough = (by_fragments(lambda part: part.positions, whole, 1.0, n) for n in (1, 99))
    assert once.floor().equal(whole.positions.floor()) and len(once.unique(dim=0)) == 24
    assert_close(thorough, whole.positions)


def test_running_out_of_memory_goes_on_with_less():
    model, whole = randomise(pcbench.create_model("spvcnn", SCENES, width=0.125)), scene(600)
    expected = Evaluator(model, SCENES, EvaluationSettings(tile_points=300)).logits(whole)

    def small_memory(batch, *_):
        if len(batch.positions) > 300:
            raise torch.OutOfMemoryError
        return batch.positions

    model.register_forward_pre_hook(lambda _, inputs: small_memory(*inputs) is None or None)
    assert_close(Evaluator(model, SCENES).logits(whole), expected)
    objects = Clouds.from_dense(torch.rand(5, 256, 3))
    parts = Problem.of_parts({"x": "abc"})
    assert Evaluator(small_memory, parts).logits(objects).equal(objects.positions)
