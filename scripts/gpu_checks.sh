#!/usr/bin/env bash
# Everything that needs a GPU: its tests, the benchmarks and the full trainings.
#
#   scripts/gpu_checks.sh MODELNET40_FOLDER [tests] [benchmarks] [trainings]
#
# Run it with pcbench's dev extra installed, and spconv-cu126 in place of that extra's CPU build.
# Results go to $OUT, or else outputs/gpu.
set -euo pipefail
root=$(realpath "$1")
shift
cd "$(dirname "$0")/.."
out=${OUT:-outputs/gpu}
mkdir -p "$out"
python -c 'import torch; print(torch.cuda.get_device_name())'

tests() {
  python -m pcbench check
  python -m pytest -q -m gpu
}

benchmarks() {
  python -m scripts.bench_training
  python -m scripts.bench_models
  python -m scripts.bench_sweep --root "$root"
  python -m scripts.bench_scenes
  python -m scripts.bench_everything
}

trainings() {
  python -m pcbench train -m data.root="$root" logger.mode=offline hydra.sweep.dir="$out/table" \
    experiment=modelnet40,best_clean,best_rotated,best_sparse,best_corrupted
  python -m pcbench compare runs="$out/table"
}

for part in ${*:-tests benchmarks trainings}; do
  "$part" 2>&1 | tee "$out/$part.log"
done
