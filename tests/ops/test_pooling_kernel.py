import os
import subprocess
import sys

import pytest
import torch

triton = pytest.importorskip("triton")

# The interpreter must be chosen before Triton is imported, so it gets a process of its own.
INTERPRETED = """
import torch
from pcbench.batch import Layout
from pcbench.ops import pooling, pooling_kernel

torch.manual_seed(0)
for sizes, width, channels in [((70, 1, 33), 5, 40), ((64, 64), 16, 32)]:
    rows = torch.randint(-2, 3, (sum(sizes), width)).float()  # small integers tie often
    weight = torch.randint(-2, 3, (channels, width)).float()
    layout = Layout(sizes)
    found = pooling_kernel.linear_max(rows, weight, layout.offsets(rows.device))
    torch.testing.assert_close(found, pooling.linear_max(rows, weight, layout), rtol=0, atol=0)
_, places = pooling_kernel.linear_max(rows * torch.nan, weight, layout.offsets(rows.device))
assert 0 <= places.min() and places.max() < 64
"""


def test_kernel_equals_the_portable_form_in_the_interpreter():
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    done = subprocess.run([sys.executable, "-c", INTERPRETED], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize(("dtype", "name"), [(torch.bfloat16, "bf16"), (torch.float32, "fp32")])
@pytest.mark.parametrize("width", [128, 256])
def test_kernel_compiles_for_sm_90(dtype, name, width):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from pcbench.ops.pooling_kernel import constants, linear_max_kernel

    sizes = constants(1024, width, dtype)
    pointers = {"rows": name, "weight": name, "offsets": "i64", "peaks": "fp32", "places": "i64"}
    signature = {key: f"*{kind}" for key, kind in pointers.items()} | dict.fromkeys(
        sizes, "constexpr"
    )
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(pointers))}
    source = ASTSource(linear_max_kernel, signature, sizes, aligned)
    kernel = triton.compile(source, GPUTarget("cuda", 90, 32), {"num_stages": 2})
    assert kernel.asm["cubin"]
    assert kernel.metadata.shared <= 99 * 1024  # the least that a supported card offers
