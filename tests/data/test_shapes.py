import torch

from pcbench import load_data

SMALL = {"train_per_class": 6, "test_per_class": 4, "mesh_points": 256, "num_points": 256}


def test_parts_label_the_same_shapes_with_their_own_categorys_parts():
    shapes, parts = load_data("shapes", **SMALL), load_data("shape_parts", **SMALL)
    clouds = parts.test.clouds()
    assert parts.problem.categories == shapes.problem.classes
    assert clouds.positions.equal(shapes.test.clouds().positions)
    owners = torch.tensor(parts.problem.part_owners)[clouds.fields["labels"]]
    assert owners.equal(clouds.layout.spread(clouds.labels))


def test_no_shape_repeats():
    data = load_data("shapes", **SMALL, val_fraction=0)
    clouds = torch.cat([data.train.clouds().dense, data.test.clouds().dense])
    assert len(clouds.unique(dim=0)) == 80
