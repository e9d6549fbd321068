"""Every shipped option passes its schema, and states the same defaults."""

from importlib.resources import files

import pytest
import yaml

from pcbench import cli
from pcbench.commands.train import TrainConfig
from pcbench.data.registry import parse_source
from pcbench.evaluation.evaluator import EvaluationSettings
from pcbench.evaluation.plans import SweepSettings
from pcbench.models import parse_architecture
from pcbench.problem import Problem
from pcbench.reporting.tracking import LoggerSettings
from pcbench.training.optimizers import Recipe
from pcbench.training.trainer_settings import TrainerSettings
from pcbench.transforms import parse_transform

OPTIONS = sorted(
    f"{group.name}={option.name.removesuffix('.yaml')}"
    for group in files("pcbench.configs").iterdir()
    if group.is_dir() and not group.name.startswith("_")
    for option in group.iterdir()
)
OWN_RECIPE = ("lr", "label_smoothing", "max_epochs", "gradient_clip_val", "check_val_every_n_epoch")
NEED_ROOT = """arrays folder s3dis scannet scanobjectnn scene15 semantickitti shapenetpart
    chair_parts kitti_narrow"""
SCENES = Problem(task="scene_segmentation", classes=("a",), features=("colors",))


@pytest.mark.parametrize("option", OPTIONS)
def test_option_is_valid(option, capsys):
    root = ["++data.root=here"] * (option.partition("=")[2] in NEED_ROOT.split())
    assert cli.run(["train", option, *root, "--cfg", "job"]) == 0
    config = TrainConfig.parse(yaml.safe_load(capsys.readouterr().out), "")
    SweepSettings.parse(config.sweep, "sweep")
    for name, values in config.transform.items():
        if values is not None:
            problem = SCENES if "flip" in config.transform else Problem(classes=("a",))
            parse_transform(name, values, problem, "transform")
    parsed = [
        parse_source(config.data),
        parse_architecture(config.model),
        Recipe.parse(config.recipe, "recipe"),
        TrainerSettings.from_config(config.trainer),
        EvaluationSettings.parse(config.evaluation, "evaluation"),
        LoggerSettings.parse(config.logger, "logger"),
    ]
    changed = {key for settings in parsed for key in settings.model_dump(exclude_defaults=True)}
    assert option.startswith("experiment=") or changed <= {"root", "name", *OWN_RECIPE}
