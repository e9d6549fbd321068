"""What the `train` and `eval` jobs share."""

from collections.abc import Sequence

from pcbench.console import say
from pcbench.data.dataset import Dataset
from pcbench.evaluation.evaluator import Evaluator
from pcbench.evaluation.examples import collect_examples
from pcbench.evaluation.plans import Plan, plan_clean
from pcbench.evaluation.sweeping import run_plan
from pcbench.reporting.figures import write_figures
from pcbench.reporting.report import write_report
from pcbench.reporting.terminal import print_results
from pcbench.reporting.tracking import Tracker
from pcbench.runs.files import Row, write_json
from pcbench.runs.folder import Run
from pcbench.runs.scores import absent_classes


def score_test_set(run: Run, evaluator: Evaluator, data: Dataset, best_epoch: Row) -> None:
    """Write `metrics.json`, and the examples that the report shows."""
    clean = run_plan(evaluator, plan_clean(data.test), run)
    outcomes = clean.outcomes(clean.clean)
    metrics = {f"test/{name}": value for name, value in clean.clean.items() if name != "cell"}
    metrics |= {name: value for name, value in best_epoch.items() if name.startswith("val/")}
    if data.val is not None:
        metrics["val/n"] = len(data.val)
    collect_examples(evaluator, data, outcomes).save(run.path)
    absent = absent_classes(outcomes.confusion, data.problem)
    run.update(best_epoch=best_epoch["epoch"], absent_classes=absent)
    write_json(run.path / "metrics.json", metrics)


def sweep_and_report(
    run: Run, evaluator: Evaluator, plans: Sequence[Plan], tracker: Tracker
) -> None:
    sweeps = [run_plan(evaluator, plan, run) for plan in plans]
    write_figures(run, sweeps)
    tracker.log_results(run, sweeps)
    print_results(run, sweeps)


def finish(run: Run) -> None:
    say(f"Results: {run.path}")
    say(f"Report:  {write_report(run)}")
