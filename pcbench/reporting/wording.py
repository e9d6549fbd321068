"""How scores and summaries are named and written, wherever they are shown."""

from collections.abc import Mapping
from typing import Any

SCORE_NAMES = {
    "accuracy": "Accuracy",
    "mean_class_accuracy": "Mean class accuracy",
    "miou": "mIoU",
    "instance_miou": "Instance mIoU",
    "class_miou": "Class mIoU",
    "worst_case_accuracy": "Worst-case accuracy",
    "calibration_error": "Calibration error",
}
_SUMMARY_NAMES = {
    "auc": "area under the curve",
    "level_at_drop_5": "level at 5 points lost",
    "level_at_drop_10": "level at 10 points lost",
    "mean_error": "Mean corruption error",
    "mce": "mCE",
    "relative_mce": "Relative mCE",
}


def scores_in(row: Mapping[str, Any]) -> list[str]:
    return [name for name in SCORE_NAMES if name in row]


def headline_summaries(summary: Mapping[str, Any]) -> dict[str, str]:
    """The titles, by key, of the summaries that describe a whole axis or sweep."""
    titles = {}
    for key in summary:
        axis, _, name = key.rpartition("/")
        if name in _SUMMARY_NAMES:
            titles[key] = f"{axis}: {_SUMMARY_NAMES[name]}" if axis else _SUMMARY_NAMES[name]
    return titles


def written(key: str, value: float | None) -> str:
    """A figure as text: ratios and levels as they are, scores in percent."""
    name = key.rpartition("/")[2]
    if name.startswith("level_at"):
        return "not reached" if value is None else f"{float(f'{value:.3g}'):g}"
    if value is None:
        return "–"
    return f"{value:.3f}" if name in ("mce", "relative_mce", "ce") else f"{100 * value:.1f}"


def bounds(row: Mapping[str, Any], key: str) -> str:
    """A figure's interval as text; empty if it has none."""
    low, high = row.get(f"{key}_low"), row.get(f"{key}_high")
    if low is None and high is None:
        return ""
    return "–".join("…" if bound is None else written(key, bound) for bound in (low, high))
