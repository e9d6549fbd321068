#!/usr/bin/env bash
# Build a wheel, install it into a new environment outside the checkout, and use it there.
#
#   scripts/check_wheel.sh PYTHON [REQUIREMENT]
#
# A REQUIREMENT, such as git+file:///path/to/pcbench, is installed in place of the wheel.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/..")
home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT

if [ $# -lt 2 ]; then
  # From a copy, so that no stale build folder can add to the wheel.
  mkdir "$home/source"
  cp -r "$checkout"/{pcbench,configs,pyproject.toml,README.md,LICENSE} "$home/source"
  "$1" -m build --wheel --outdir "$home/dist" "$home/source" >/dev/null
fi
"$1" -m venv "$home/env"
cd "$home"
env/bin/pip install --quiet --no-compile --constraint "$checkout/constraints.txt" "${2:-$(echo dist/*.whl)}"

export PCBENCH_CACHE=$home/cache WANDB_MODE=offline
env/bin/pcbench train experiment=demo trainer.max_epochs=1 data.train_per_class=8 \
  data.test_per_class=2 hydra.run.dir=run
env/bin/python -c 'import numpy; numpy.save("cloud", numpy.random.rand(99, 3))'
env/bin/pcbench predict run=run input=cloud.npy
test -s run/report.html -a -s predictions.csv
