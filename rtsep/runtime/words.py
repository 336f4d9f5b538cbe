"""Products of 16-bit whole numbers, two to a lane, which x86 does twice as fast as those of floats.

A word is 32 bits that hold DEPTH numbers. Words and their sums travel in arrays and registers of float32, as bits.
Elsewhere, floats are at least as quick: there a word is one whole number held as a float, and the same code runs.
"""

from typing import Annotated, Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import NDArray

from rtsep.runtime.jit import COMPILING
from rtsep.runtime.lanes_backend import FEATURES, FLOATS, INTEGERS, LANES, REAL, llvm, primitive

_NEEDS, _INSTRUCTION = ("+avx512bw", "avx512.pmaddw.d.512") if LANES == 16 else ("+avx2", "avx2.pmadd.wd")
DEPTH = 2 if COMPILING and _NEEDS in FEATURES else 1
NUMBER = np.int16 if DEPTH == 2 else np.float32
Numbers = Annotated[NDArray[Any], NUMBER, 1]

_SHORTS = ir.VectorType(ir.IntType(16), 2 * LANES)


def _emit_words(builder: Any, first: list[Any], second: list[Any]) -> list[Any]:
    if DEPTH == 1:
        return llvm("rint")(builder, first)
    low, high = (builder.fptosi(*llvm("rint")(builder, value), INTEGERS) for value in (first, second))
    both = builder.or_(builder.and_(low, INTEGERS([0xFFFF] * LANES)), builder.shl(high, INTEGERS([16] * LANES)))
    return [builder.bitcast(both, FLOATS)]


def _emit_products(builder: Any, sums: list[Any], left: list[Any], right: list[Any]) -> list[Any]:
    if DEPTH == 1:
        return [builder.fadd(*sums, builder.fmul(*left, *right))]
    kind = ir.FunctionType(INTEGERS, [_SHORTS, _SHORTS])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.{_INSTRUCTION}")
    products = builder.call(function, [builder.bitcast(*value, _SHORTS) for value in (left, right)])
    return [builder.bitcast(builder.add(builder.bitcast(*sums, INTEGERS), products), FLOATS)]


def _emit_real(builder: Any, sums: list[Any]) -> list[Any]:
    return sums if DEPTH == 1 else [builder.sitofp(builder.bitcast(*sums, INTEGERS), FLOATS)]


# The words of the nearest whole numbers to two registers. Where a word holds one, the second is passed over.
to_words = primitive(REAL, _emit_words, lambda first, second: np.rint(first))
add_products = primitive(REAL, _emit_products, lambda sums, left, right: sums + left * right)
from_sums = primitive(REAL, _emit_real, lambda sums: sums)
