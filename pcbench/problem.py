"""What the data asks of a model."""

from collections.abc import Mapping, Sequence
from typing import Literal

from pcbench.errors import InputError
from pcbench.settings import Settings, Task, UpAxis

IGNORED = -1
"""The label of a point that no loss or score counts."""

Feature = Literal["normals", "colors", "intensity"]
# `invariants` come from no file: `model.invariant` derives them.
FEATURE_WIDTHS = {"normals": 3, "colors": 3, "intensity": 1, "invariants": 10}


class Problem(Settings):
    """The task, its classes and its inputs. Checkpoints and run folders carry it."""

    task: Task = "classification"
    classes: tuple[str, ...]
    """What a model scores: cloud classes, or for segmentation point classes."""
    categories: tuple[str, ...] = ()
    """For parts, the kinds of object."""
    part_owners: tuple[int, ...] = ()
    """For parts, the category that each class belongs to."""
    features: tuple[Feature, ...] = ()
    """Per-point inputs beside the positions."""
    up_axis: UpAxis = "z"
    num_points: int = 1024
    """The size of a clean cloud; of scenes, which are scored whole, the largest."""
    crop_points: int | None = None
    """The most voxels of a scene that a training step sees; by default the model's number."""
    origin: Literal["floor", "sensor"] = "floor"
    """Where a scene's coordinates start: amid its floor, or at the sensor as in its file."""
    label_ids: tuple[int, ...] = ()
    """What the data's own files call each class, unless that is 0, 1, 2, ..."""
    images: bool = False
    """Whether the samples are images instead of clouds."""

    @classmethod
    def of_parts(
        cls, parts: Mapping[str, Sequence[str]], up_axis: UpAxis = "z", prefixed: bool = True
    ) -> "Problem":
        """Part segmentation, given each category's parts."""
        named = [(kind, part) for kind, own in parts.items() for part in own]
        return cls(
            task="part_segmentation",
            classes=tuple(f"{kind} {part}" if prefixed else part for kind, part in named),
            categories=tuple(parts),
            part_owners=tuple(list(parts).index(kind) for kind, _ in named),
            up_axis=up_axis,
        )

    @property
    def per_point(self) -> bool:
        return self.task != "classification"

    @property
    def scenes(self) -> bool:
        return self.task == "scene_segmentation"

    @property
    def file_ids(self) -> Sequence[int]:
        """What the data's own files call each class."""
        return self.label_ids or range(len(self.classes))

    @property
    def up_index(self) -> int:
        return "xyz".index(self.up_axis)

    @property
    def sample_noun(self) -> str:
        return "images" if self.images else "scenes" if self.scenes else "clouds"

    @property
    def feature_width(self) -> int:
        return sum(FEATURE_WIDTHS[name] for name in self.features)

    @property
    def headline(self) -> str:
        """The score that picks the best epoch and ranks runs."""
        return {
            "classification": "accuracy",
            "part_segmentation": "instance_miou",
            "scene_segmentation": "miou",
        }[self.task]

    def require_scores(self, shape: Sequence[int], clouds: int, points: int) -> None:
        """Refuse a model's output unless it has a row of scores per cloud, or per point."""
        wanted = (points if self.per_point else clouds, len(self.classes))
        if tuple(shape) != wanted:
            raise InputError(f"The model gave scores of shape {tuple(shape)}, not {wanted}.")

    def require_same_as(self, data: "Problem") -> None:
        """Refuse data that a model trained on this problem would silently misread."""
        for name in ("task", "images", "classes", "categories", "features", "up_axis", "origin"):
            trained, given = getattr(self, name), getattr(data, name)
            if trained != given:
                raise InputError(
                    f"The model was trained with {name} {trained!r}, but the data has {given!r}. "
                    "Use data like that which it was trained on."
                )
