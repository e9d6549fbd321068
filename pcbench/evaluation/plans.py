"""From sweep settings to the cells that are to be scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from pcbench.data.corrupted import SEVERITIES, ReleasedClouds, open_release
from pcbench.data.dataset import Split
from pcbench.data.modelnet import MODELNET40
from pcbench.data.source import Root
from pcbench.errors import InputError
from pcbench.runs.folder import CLEAN, Run
from pcbench.runs.summaries import DGCNN, Baseline
from pcbench.runs.sweeps import Axis, Design, Level
from pcbench.settings import Settings, digest, source_digest
from pcbench.transforms import TRANSFORMS, Transform, parse_transform, transform_class
from pcbench.transforms.density import Subsample
from pcbench.transforms.geometry import Rotation
from pcbench.transforms.images import Resolution

Name = Annotated[str, Field(pattern=r"^\w[\w-]*$")]  # it names a folder
ROTATION_LEVELS = (0, 15, 30, 45, 60, 90, 135, 180)
POINT_LEVELS = (16, 32, 50, 100, 256, 512, 1024, 2048, 4096, 10_000)
POINT_SHARES = (0.05, 0.1, 0.25, 0.5, 0.75, 1)
RESOLUTIONS = (0.0625, 0.125, 0.25, 0.5, 0.75, 1)

CORRUPTIONS: dict[str, tuple[dict[str, Any], Sequence[float]]] = {
    "scale": ({}, (1.6, 1.7, 1.8, 1.9, 2.0)),
    "jitter": ({}, (0.01, 0.02, 0.03, 0.04, 0.05)),
    "rotate": ({"transform": "rotation", "mode": "euler"}, (6, 12, 18, 24, 30)),
    "dropout_global": ({}, (0.25, 0.375, 0.5, 0.625, 0.75)),
    "dropout_local": ({}, [100 * severity / 1024 for severity in SEVERITIES]),
    "add_global": ({}, [10 * severity / 1024 for severity in SEVERITIES]),
    "add_local": ({}, [100 * severity / 1024 for severity in SEVERITIES]),
}
"""ModelNet-C's transforms and levels. Its point counts are kept as shares of 1,024."""

_RESERVED = ("n", "cell", "corruption", "accuracy", "mean_class_accuracy", "miou")


def _levels_alone(axis: Any) -> Any:
    return axis if axis is None or isinstance(axis, Mapping) else {"levels": axis}


class SweepSettings(Settings):
    axes: dict[Name, Annotated[dict[str, Any] | None, BeforeValidator(_levels_alone)]] = {}
    """Per axis: `levels`, the transform's options, and `transform` unless the name tells it."""
    cross: bool = True
    """Whether the axes form one grid, or each its own curve."""
    name: Name | None = None
    seed: NonNegativeInt = 0
    repeats: PositiveInt = 1
    corruptions: bool = False
    baseline: Root | None = None
    """A run with a corruptions sweep, for mCE."""
    root: Root | None = None
    """The released files of ModelNet-C or ModelNet40-C."""


@dataclass(frozen=True)
class Cell:
    source: Split | ReleasedClouds
    levels: dict[str, Level] = field(default_factory=dict)
    pipeline: dict[str, Transform] = field(default_factory=dict)
    """Without the transforms that stand at their identity."""

    @property
    def num_points(self) -> int:
        """How many stored points of each cloud this cell starts from."""
        counts = [int(t.level) for t in self.pipeline.values() if isinstance(t, Subsample)]
        return max([self.source.problem.num_points, *counts])

    def key(self, design: Design) -> str:
        """Equal for two cells, of any sweeps, that must give the same outcomes."""
        steps = [(name, t.level, _options(t)) for name, t in self.pipeline.items()]
        draws = (design.seed, steps) if steps else None
        model = design.weights, design.precision, design.votes, *design.inference.items()
        return digest(model, self.source.fingerprint, draws, design.repeats)


@dataclass(frozen=True)
class Plan:
    design: Design
    cells: list[Cell]
    clean: Cell
    baseline: Baseline | None = None


def plan_clean(split: Split, title: str = CLEAN) -> Plan:
    return Plan(_design(title, [], split, SweepSettings()), [Cell(split)], Cell(split))


def plan_sweeps(settings: SweepSettings, split: Split) -> list[Plan]:
    """The tables that `settings` ask for. All that can be wrong with them is refused here."""
    axes = {name: values for name, values in settings.axes.items() if values is not None}
    if split.problem.images and axes.get("points") == {"levels": None}:  # as the default sweep has
        axes = {"resolution": {}} | {name: axes[name] for name in axes if name != "points"}
        axes["resolution"] = axes.pop("resolution")
    groups = [axes] if settings.cross else [{name: values} for name, values in axes.items()]
    plans = [_plan_grid(group, settings, split) for group in groups if group]
    if settings.corruptions:
        plans.append(_plan_corruptions(settings, split))
    elif settings.root or settings.baseline:
        raise InputError("sweep.root and sweep.baseline belong to sweep=corruptions. Add that.")
    if settings.name and len(plans) > 1:
        raise InputError(
            f"sweep.name names one table, and this sweep has {len(plans)}. Run each by itself."
        )
    if any(plan.design.title == CLEAN for plan in plans):
        raise InputError(f"sweep: the name '{CLEAN}' is the test set's own. Choose another.")
    return plans


def _design(
    title: str, axes: Sequence[Axis], clean: Split | ReleasedClouds, settings: SweepSettings
) -> Design:
    return Design(
        title=settings.name or title,
        axes=tuple(axes),
        seed=settings.seed,
        repeats=settings.repeats,
        split=clean.name,
        clouds=clean.fingerprint,
    )


def _options(transform: Transform) -> dict[str, Any]:
    """What defines a transform, apart from its level."""
    kind = type(transform)
    name = next((name for name, known in TRANSFORMS.items() if known is kind), None)
    options = {"transform": name or f"{kind.__module__}.{kind.__qualname__}"}
    if name is None:
        options["source"] = source_digest(kind)
    return options | transform.model_dump(mode="json", exclude={"level"})


def _plan_grid(axes: Mapping[str, dict[str, Any]], settings: SweepSettings, split: Split) -> Plan:
    ladders = [_ladder(name, values, split) for name, values in axes.items()]
    cells = []
    for choice in product(*(zip(axis.levels, rungs, strict=True) for axis, rungs in ladders)):
        named = dict(zip(axes, choice, strict=True))
        active = [
            (n, t) for n, (_, t) in named.items() if t.level != t.identity_level(split.problem)
        ]
        active.sort(key=lambda step: not isinstance(step[1], Subsample))  # it picks the cloud
        cells.append(Cell(split, {n: level for n, (level, _) in named.items()}, dict(active)))
    design = _design("_".join(axes), [axis for axis, _ in ladders], split, settings)
    return Plan(design, cells, Cell(split))


def _ladder(name: str, values: dict[str, Any], split: Split) -> tuple[Axis, list[Transform]]:
    """An axis, and its transform at each level."""
    key, problem = f"sweep.axes.{name}", split.problem
    if name in _RESERVED:
        raise InputError(f"{key}: results have a column '{name}' already. Rename the axis.")
    kind = transform_class(name, values)
    if kind.MIXES:
        raise InputError(f"{key}: mixing clouds suits training only. Choose another axis.")
    options = {option: value for option, value in values.items() if option != "levels"}
    if kind is Rotation and options.get("mode") is None:
        options["mode"] = Rotation.default_mode(problem)
    levels = values.get("levels")
    levels = _default_levels(kind, split) if levels is None else levels
    levels = [levels] if isinstance(levels, str | int | float) else list(levels)
    if not levels or "level" in options:
        raise InputError(f"{key}.levels is not set. Give a list, such as [0,0.1,0.2].")
    try:
        built = [parse_transform(name, options | {"level": x}, problem, key) for x in levels]
    except InputError as error:
        raise InputError(str(error).replace(f"{key}.level=", f"{key}.levels: ")) from None
    by_level = {int(t.level) if t.level % 1 == 0 else t.level: t for t in built}
    if kind is Subsample and max(by_level) > split.sizes.max():
        raise InputError(
            f"{key}.levels asks for {max(by_level)} points, but no cloud has more than "
            f"{split.sizes.max()} and none is padded. Leave that level out."
        )
    axis = Axis(
        name=name,
        levels=tuple(by_level),
        identity=built[0].identity_level(problem),
        unit="share of each scene" if kind is Subsample and problem.scenes else kind.UNIT,
        logarithmic=kind.LOGARITHMIC,
        options=_options(built[0]),
    )
    return axis, list(by_level.values())


def _default_levels(kind: type[Transform], split: Split) -> Sequence[float]:
    if kind is Resolution:
        return RESOLUTIONS
    if kind is not Subsample:
        return ROTATION_LEVELS if kind is Rotation else ()
    if split.problem.scenes:
        return POINT_SHARES
    clean = min(split.problem.num_points, int(split.sizes.max()))
    available = max(clean, split.sizes.min())
    return sorted({clean, *(level for level in POINT_LEVELS if level <= available)})


def _plan_corruptions(settings: SweepSettings, split: Split) -> Plan:
    problem = split.problem
    published = set(problem.classes) == set(MODELNET40) and not problem.per_point
    clean: Split | ReleasedClouds = split
    if settings.root is None:
        title, origin = "corruptions", "regenerated"
        published &= problem.num_points == 1024
        cells = [
            Cell(
                split,
                {"corruption": name, "severity": severity},
                {name: parse_transform(name, options | {"level": level}, problem, "sweep")},
            )
            for name, (options, levels) in CORRUPTIONS.items()
            for severity, level in zip(SEVERITIES, levels, strict=True)
        ]
    else:
        release = open_release(settings.root, problem)
        title, origin, clean = release.name, "released", release.clean
        published &= release.name == "modelnet_c"
        cells = [
            Cell(source, {"corruption": name, "severity": severity})
            for (name, severity), source in release.corrupted.items()
        ]
    names = tuple(dict.fromkeys(cell.levels["corruption"] for cell in cells))
    axes = [
        Axis(name="corruption", levels=names, options={"origin": origin, "names": list(names)}),
        Axis(name="severity", levels=SEVERITIES, identity=0),
    ]
    design = _design(title, axes, clean, settings)
    baseline = DGCNN if published else None
    if settings.baseline is not None:
        baseline = _baseline_of(Run(settings.baseline), design)
    described = baseline and f"{baseline.name}, on {origin} corruptions"
    return Plan(design.model_copy(update={"baseline": described}), cells, Cell(clean), baseline)


def _baseline_of(run: Run, design: Design) -> Baseline:
    for sweep in run.sweeps:
        if sweep.design.protocol == design.protocol:
            name = f"run {run.name} (weights {sweep.design.weights[:8]})"
            return Baseline.of(name, sweep, run.problem.headline)
    raise InputError(
        f"sweep.baseline: {run.path} has no corruptions sweep on these clouds with this seed and "
        "these repeats. Train it on the same data, and give it `pcbench eval sweep=corruptions`."
    )
