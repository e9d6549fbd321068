"""Classical baselines: features, an encoding and a classifier, for images and point clouds."""

from pcbench.classical.architectures import CLASSICAL, ClassicalArchitecture
from pcbench.classical.pipeline import Pipeline

__all__ = ["CLASSICAL", "ClassicalArchitecture", "Pipeline"]
