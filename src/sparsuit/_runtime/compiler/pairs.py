"""Inner products in 16-bit integers, two terms an instruction: twice the rate of float32."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic

from sparsuit._runtime.compiler.lanes import WIDTH

# As numba chooses them. For a generic CPU they are the empty string.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# Sums in flight: enough to hide their latency, and few enough for the registers.
ROWS_AT_ONCE = 6
_SETS = 2 if "+avx512bw" in _FEATURES else 1
VECTORS_AT_ONCE = _SETS * WIDTH
# For one vector: the rows that share each read of it.
_ROWS_A_PASS = 4

_INT = ir.IntType(32)
_SUMS, _HALVES = ir.VectorType(_INT, WIDTH), ir.VectorType(ir.IntType(16), 2 * WIDTH)


@intrinsic
def write_peaks(_: Any, vectors: Any, rows: Any, out: Any) -> Any:
    """`out[v] = abs(rows @ vector v).max()`, as float32, for `VECTORS_AT_ONCE` vectors.

    Each lane holds one vector. `vectors[j, v]` holds entries 2j and 2j + 1 of vector v.
    `rows` come in multiples of `ROWS_AT_ONCE`. No sum may pass 2^31.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes, table, peaks = (
            cgutils.create_struct_proxy(kind)(context, builder, value)
            for kind, value in zip(signature.args, values, strict=True)
        )
        n_pairs, (n_rows, row_length) = (
            builder.extract_value(lanes.shape, 0),
            cgutils.unpack_tuple(builder, table.shape),
        )
        index, zeros = n_pairs.type, ir.Constant(_SUMS, None)
        largest = [cgutils.alloca_once_value(builder, zeros) for _ in range(_SETS)]

        def read(data: Any, kind: Any, at: Any) -> Any:
            return builder.load(builder.gep(builder.bitcast(data, kind.as_pointer()), [at]), align=2)

        with cgutils.for_range_slice(builder, index(0), n_rows, index(ROWS_AT_ONCE)) as (first, _):
            sums = [[cgutils.alloca_once_value(builder, zeros) for _ in largest] for _ in range(ROWS_AT_ONCE)]
            starts = [builder.mul(builder.add(first, index(row)), row_length) for row in range(ROWS_AT_ONCE)]
            with cgutils.for_range(builder, n_pairs) as loop:
                at = builder.mul(loop.index, index(_SETS))
                sets = [read(lanes.data, _HALVES, builder.add(at, index(each))) for each in range(_SETS)]
                for start, row_sums in zip(starts, sums, strict=True):
                    pair = _repeated(builder, read(builder.gep(table.data, [start]), _INT, loop.index))
                    for each, total in zip(sets, row_sums, strict=True):
                        builder.store(_add_products(builder, builder.load(total), each, pair), total)
            for row_sums in sums:
                for total, peak in zip(row_sums, largest, strict=True):
                    size = _larger(builder, builder.load(total), builder.neg(builder.load(total)))
                    builder.store(_larger(builder, builder.load(peak), size), peak)

        floats = ir.VectorType(ir.FloatType(), WIDTH)
        for at, peak in enumerate(largest):
            place = builder.gep(builder.bitcast(peaks.data, floats.as_pointer()), [index(at)])
            builder.store(builder.sitofp(builder.load(peak), floats), place, align=4)

    return types.void(vectors, rows, out), generate


@intrinsic
def write_products(_: Any, rows: Any, vector: Any, out: Any) -> Any:
    """`out = rows[: len(out)] @ vector`, as float32. All are padded to whole lanes, and no sum may pass 2^31."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        table, lanes, products = (
            cgutils.create_struct_proxy(kind)(context, builder, value)
            for kind, value in zip(signature.args, values, strict=True)
        )
        row_length, n_rows = builder.extract_value(table.shape, 1), builder.extract_value(products.shape, 0)
        index, halves, zeros = n_rows.type, ir.VectorType(ir.IntType(16), WIDTH), ir.VectorType(_INT, WIDTH // 2)(None)
        add_up = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_INT, [zeros.type]), f"llvm.vector.reduce.add.v{WIDTH // 2}i32"
        )

        def read(data: Any, at: Any) -> Any:
            return builder.load(builder.bitcast(builder.gep(data, [at]), halves.as_pointer()), align=2)

        with cgutils.for_range_slice(builder, index(0), n_rows, index(_ROWS_A_PASS)) as (first, _):
            numbers = [builder.add(first, index(row)) for row in range(_ROWS_A_PASS)]
            starts = [builder.gep(table.data, [builder.mul(number, row_length)]) for number in numbers]
            sums = [cgutils.alloca_once_value(builder, zeros) for _ in numbers]
            with cgutils.for_range_slice(builder, index(0), row_length, index(WIDTH)) as (at, _):
                entries = read(lanes.data, at)
                for start, total in zip(starts, sums, strict=True):
                    builder.store(_add_products(builder, builder.load(total), entries, read(start, at)), total)
            for number, total in zip(numbers, sums, strict=True):
                product = builder.sitofp(builder.call(add_up, [builder.load(total)]), ir.FloatType())
                builder.store(product, builder.gep(products.data, [number]))

    return types.void(rows, vector, out), generate


def _repeated(builder: Any, pair: Any) -> Any:
    first = builder.insert_element(ir.Constant(_SUMS, None), pair, _INT(0))
    return builder.bitcast(builder.shuffle_vector(first, first, ir.Constant(_SUMS, None)), _HALVES)


def _add_products(builder: Any, sums: Any, left: Any, right: Any) -> Any:
    count = sums.type.count
    if "+avx512vnni" in _FEATURES and count == WIDTH:  # LLVM would split this in two on Intel's CPUs, at half the rate
        binding.initialize_native_asmparser()
        kind = ir.FunctionType(_SUMS, [_SUMS, _HALVES, _HALVES])
        return builder.asm(kind, "vpdpwssd $3, $2, $0", "=v,0,v,v", [sums, left, right], side_effect=False)
    wide = ir.VectorType(_INT, 2 * count)
    products = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
    even, odd = (ir.Constant(sums.type, list(range(at, 2 * count, 2))) for at in (0, 1))
    pairs = builder.add(*(builder.shuffle_vector(products, products, half) for half in (even, odd)))
    return builder.add(sums, pairs)


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.icmp_signed(">", left, right), left, right)
