import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

triton = pytest.importorskip("triton")


@pytest.mark.skipif(
    triton.__version__.startswith("3.6."), reason="its interpreter fails on numpy 2.4"
)
def test_kernels_equal_the_cpus_in_the_interpreter():
    # The interpreter must be chosen before Triton is imported, so it gets a process of its own.
    command = [sys.executable, Path(__file__).with_name("interpreted.py")]
    done = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def compiles(kernel, types, constants, **options):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    types = types.split()
    signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
    aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(types) if kind[0] == "*"}
    source = ASTSource(kernel, signature, constants, aligned)
    compiled = triton.compile(source, GPUTarget("cuda", 90, 32), options)
    return compiled.asm["cubin"] and compiled.metadata.shared <= 99 * 1024  # the smallest card's


@pytest.mark.parametrize(("dtype", "name"), [(torch.bfloat16, "bf16"), (torch.float32, "fp32")])
@pytest.mark.parametrize("width", [128, 256])
def test_pooling_compiles_for_sm_90(dtype, name, width):
    from pcbench.ops.pooling_kernel import constants, linear_max_kernel

    types = f"*{name} *{name} *i64 *fp32 *i64"
    assert compiles(linear_max_kernel, types, constants(1024, width, dtype), num_stages=2)


def test_sampling_compiles_for_sm_90():
    from pcbench.ops.neighbours_kernel import farthest_points_kernel

    assert compiles(
        farthest_points_kernel, "*fp32 *i64 *i64 *i32 *i64", {"BLOCK": 1024}, num_warps=8
    )


@pytest.mark.parametrize(("k", "width"), [(3, 3), (64, 3), (20, 128)])
def test_search_compiles_for_sm_90(k, width):
    from pcbench.ops.neighbours_kernel import knn_constants, knn_kernel

    assert compiles(knn_kernel, "*fp32 *i64 *fp32 *i64 *i64 fp32 i32", knn_constants(k, width))


def test_edges_compile_for_sm_90():
    from pcbench.ops.edges_kernel import BLOCKS, gather_kernel, scatter_kernel

    constants = {"K": 20, "WIDTH": 256, **BLOCKS}
    assert compiles(gather_kernel, "*fp32 *fp32 *i64 *fp32 *fp32 *i32 *fp32 *fp32 i32", constants)
    assert compiles(scatter_kernel, "*fp32 *fp32 *i64 *i32" + " *fp32" * 5 + " i32", constants)


@pytest.mark.parametrize(("dtype", "name"), [(torch.bfloat16, "bf16"), (torch.float32, "fp32")])
@pytest.mark.parametrize("sizes", [(125, 6, 32), (27, 384, 256), (8, 96, 96)])
def test_sparse_convolution_compiles_for_sm_90(dtype, name, sizes):
    from pcbench.ops.sparse_kernel import constants, convolve_kernel, weight_gradient_kernel

    shared, fused = constants(*sizes, dtype), {"SHIFT": True, "RESIDUAL": True, "RELU": True}
    types = f"*{name} *{name} *i32 *i64 *fp32 *{name} *{name} i32"
    assert compiles(convolve_kernel, types, shared | fused)
    assert compiles(weight_gradient_kernel, f"*{name} *{name} *i32 *i64 *i64 *fp32", shared)
