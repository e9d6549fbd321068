"""A register tile of a matrix product over gathered rows, for Numba kernels to call.

Numba's loops keep no tile in vector registers, so this one is written with LLVM's vector types.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

# Sixteen of AVX-512's 32 registers, or twelve of AVX2's 16.
_WIDE = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
ROWS, COLUMNS = (8, 32) if _WIDE else (6, 16)


@intrinsic
def add_tile(typing: Any, *given: Any) -> Any:
    """For r below ROWS and c below COLUMNS, with all arrays flat and contiguous:

    `out[out_rows[r] + c] += sum(a[a_rows[r] + a_steps[t]] * b[b_steps[t] + c] for t < steps)`

    The arguments are `out, out_rows, a, a_rows, a_steps, b, b_steps, steps`.
    """
    kinds = tuple(given[0]) if len(given) == 1 else given

    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> None:
        *arrays, steps = cgutils.unpack_tuple(builder, packed[0])
        out, out_rows, a, a_rows, a_steps, b, b_steps = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(kinds, arrays, strict=False)
        )
        vector, int32 = ir.VectorType(ir.FloatType(), COLUMNS), ir.IntType(32)
        zero, everywhere = (
            ir.Constant(vector, None),
            ir.Constant(ir.VectorType(int32, COLUMNS), None),
        )
        fused = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{COLUMNS}f32"
        )

        def place(base: Any, offsets: Any, index: Any) -> Any:
            return builder.gep(base, [builder.load(builder.gep(offsets, [index]))])

        def as_vector(pointer: Any) -> Any:
            return builder.bitcast(pointer, vector.as_pointer())

        starts = [place(a, a_rows, int32(row)) for row in range(ROWS)]
        sums = [cgutils.alloca_once_value(builder, zero) for _ in starts]
        with cgutils.for_range(builder, steps) as loop:
            right = builder.load(as_vector(place(b, b_steps, loop.index)), align=4)
            for start, total in zip(starts, sums, strict=True):
                left = builder.load(place(start, a_steps, loop.index))
                spread = builder.insert_element(zero, left, int32(0))
                spread = builder.shuffle_vector(spread, zero, everywhere)
                builder.store(builder.call(fused, [spread, right, builder.load(total)]), total)
            latch = builder.block
        _forbid_unrolling(latch.terminator)
        for row, total in enumerate(sums):
            target = as_vector(place(out, out_rows, int32(row)))
            added = builder.fadd(builder.load(target, align=4), builder.load(total))
            builder.store(added, target, align=4)

    return types.void(types.StarArgTuple(kinds)), generate


def _forbid_unrolling(branch: Any) -> None:
    """Unrolled, the tile spills to the stack: at half the speed, if that is not aligned."""
    module = branch.module
    loop = ir.MDValue(module, [], str(len(module.metadata)))
    loop.operands = loop, module.add_metadata(["llvm.loop.unroll.disable"])
    branch.set_metadata("llvm.loop", loop)
