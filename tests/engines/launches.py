"""A launch for each of the engines' kernels, with seeded inputs, in the shape that its engine gives it."""

import random
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

CODES = {"u8": "B", "i16": "h", "u32": "I", "i32": "i", "i64": "q", "u64": "Q", "f16": "e", "f32": "f", "f64": "d"}
IN_CPP = {
    "float": "f32", "__half": "f16", "__nv_bfloat16": "bf16", "unsigned char": "u8", "unsigned int": "u32",
    "int": "i32", "long": "i64",
}
ANY = r"(bf16|f16|f32|f64|u8|u32|i16|i32|i64|fp?8_e4m3)"
# The elements and the bytes of a quantised block, and where its half-precision scales are.
BLOCKS = {
    "q4_0": (32, 18, [0]), "q4_1": (32, 20, [0, 2]), "q5_0": (32, 22, [0]), "q5_1": (32, 24, [0, 2]),
    "q8_0": (32, 34, [0]), "q8_1": (32, 36, [0, 2]), "q2_k": (256, 84, [80, 82]), "q3_k": (256, 110, [108]),
    "q4_k": (256, 144, [0, 2]), "q5_k": (256, 176, [0, 2]), "q6_k": (256, 210, [208]),
}
Q = r"(q\d_[01kK])"


@dataclass
class Argument:
    kind: str
    type: str
    data: bytes


@dataclass
class Launch:
    blocks: tuple[int, ...] | int
    threads: tuple[int, ...] | int
    arguments: list[Argument]
    shared: int = 0


def pack(type: str, values) -> bytes:
    if type == "bf16":
        return b"".join(struct.pack("<f", value)[2:] for value in values)
    return struct.pack(f"<{len(values)}{CODES[type]}", *values)


def unpack(type: str, data: bytes) -> list[float]:
    if type == "bf16":
        return [struct.unpack("<f", b"\0\0" + data[at : at + 2])[0] for at in range(0, len(data), 2)]
    return [value for value, in struct.iter_unpack("<" + CODES.get(type, "B"), data)]


@cache
def seeded(type: str, count: int, seed: int = 0, below: int | None = None) -> bytes:
    draw = random.Random(f"{type} {count} {seed}")
    if "e4m3" in type:
        return bytes(draw.randrange(0x58) | draw.choice([0, 0x80]) for _ in range(count))
    if type == "bits":
        return draw.randbytes(count)
    if "f" in type:
        return pack(type, [draw.uniform(-4, 4) * draw.choice([1, 1, 0.1]) for _ in range(count)])
    return pack(type, [draw.randrange(below) if below else draw.randrange(1, 200) for _ in range(count)])


def read(type: str, count: int, seed: int = 0, below: int | None = None) -> Argument:
    return Argument("r", type, seeded(type, count, seed, below))


def write(type: str, count: int) -> Argument:
    return Argument("w", type, seeded(type, count, 9))


def zeros(type: str, count: int) -> Argument:
    return Argument("w", type, bytes(len(seeded(type, count, 9))))


def values(type: str, *numbers: float) -> list[Argument]:
    return [Argument("v", type, pack(type, [number])) for number in numbers]


def sizes(*numbers: int) -> list[Argument]:
    return values("u64", *numbers)


def ints(*numbers: int) -> list[Argument]:
    return values("i32", *numbers)


def scalar(type: str, seed: int) -> Argument:
    return Argument("v", type, seeded(type, 1, seed))


def table(*numbers: int, type: str = "u64") -> Argument:
    return Argument("r", type, pack(type, numbers))


def shape(*dims: int) -> list[int]:
    """The dimensions, then the strides of a contiguous tensor."""
    strides = [1]
    for dim in reversed(dims[1:]):
        strides.insert(0, strides[0] * dim)
    return [*dims, *strides]


@cache
def quantised(type: str, elements: int) -> Argument:
    per_block, size, scales = BLOCKS[type.lower()]
    data, draw = bytearray(seeded("bits", elements // per_block * size)), random.Random(elements)
    for at in (start + scale for start in range(0, len(data), size) for scale in scales):
        data[at : at + 2] = pack("f16", [draw.uniform(0.001, 0.03)])
    return Argument("r", "bits", bytes(data))


RECIPES: list[tuple[str, Callable[..., Launch]]] = []


def recipe(pattern: str):
    return lambda make: RECIPES.append((pattern, make))


def launch_of(name: str) -> Launch | None:
    """`name` is demangled, and has no parameters or namespace."""
    for pattern, make in RECIPES:
        if match := re.fullmatch(pattern, name):
            groups = [IN_CPP.get(group, int(group) if group and group.isdigit() else group) for group in match.groups()]
            return make(*groups)
    return None


# candle: elementwise kernels, on a transposed 15 x 20 tensor.

N = 300
STRIDED = [*sizes(N, 2), table(15, 20, 1, 15)]
recipe(f"affine_{ANY}")(lambda t: Launch(2, 128, [*STRIDED, read(t, N), write(t, N), scalar(t, 1), scalar(t, 2)]))
recipe(f"u(?:elu|powf)_{ANY}")(lambda t: Launch(2, 128, [*STRIDED, scalar(t, 1), read(t, N), write(t, N)]))
recipe(f"u(?!psample)[a-z_]+?_{ANY}")(lambda t: Launch(2, 128, [*STRIDED, read(t, N), write(t, N)]))
recipe(f"cast_{ANY}_{ANY}")(lambda s, t: Launch(2, 128, [*STRIDED, read(s, N), write(t, N)]))
recipe(f"const_set_{ANY}")(lambda t: Launch(2, 128, [*STRIDED, scalar(t, 1), write(t, N)]))
recipe(f"fill_{ANY}")(lambda t: Launch(2, 128, [write(t, N), scalar(t, 1), *sizes(N)]))
recipe(f"copy2d_{ANY}")(lambda t: Launch(2, 128, [read(t, N), write(t, N), *ints(15, 13, 20, 17)]))


@recipe(f"(b[a-z]+|eq|ne|lt|le|gt|ge)_{ANY}")
def _(op, t):
    out = write(t if op[0] == "b" else "u8", N)
    return Launch(2, 128, [*sizes(N, 2), table(15, 20, 20, 1, 1, 15), read(t, N), read(t, N, 1), out])


@recipe(f"where_{ANY}_{ANY}")
def _(i, t):
    info = table(15, 20, 20, 1, 1, 15, 20, 1)
    return Launch(2, 128, [*sizes(N, 2), info, read(i, N, below=2), read(t, N), read(t, N, 1), write(t, N)])


# candle: indexing into the middle dimension of 3 x 10 x 10.

recipe(f"is_{ANY}_{ANY}")(lambda i, t: Launch(2, 128, [
    *sizes(210, 3), table(*shape(3, 10, 10)), read(i, 7, below=10), read(t, N), write(t, 210), *sizes(3, 10, 7, 10)]))
recipe(f"gather_{ANY}_{ANY}")(lambda i, t: Launch(2, 128, [
    *sizes(210), read(i, 210, below=10), read(t, N), write(t, 210), *sizes(3, 10, 7, 10)]))
recipe(f"ia_{ANY}_{ANY}")(lambda i, t: Launch(1, 32, [
    read(i, 7, below=10), *sizes(7), read(t, 210), write(t, N), *sizes(3, 7, 10, 10)]))
recipe(f"sa?_{ANY}_{ANY}")(lambda i, t: Launch(1, 32, [read(i, 210, below=10), read(t, 210), write(t, N), *sizes(3, 7, 10, 10)]))

# candle: reductions and norms, on 3 rows of 100.

ROWS = table(*shape(3, 100))
recipe(f"fast_sum_small_{ANY}")(lambda t: Launch(1, 64, [*sizes(60, 5, 2), table(*shape(60, 5)), read(t, N), write(t, 60)]))
recipe(f"fast_(arg)?(?:sum|min|max)_{ANY}")(lambda arg, t: Launch(3, 128, [
    *sizes(N, 100, 2), ROWS, read(t, N), write("u32" if arg else t, 3)]))
# Each sum has two terms, so that the order of the atomics does not show.
recipe(f"sum_{ANY}")(lambda t: Launch(2, 128, [*sizes(N, 2, 1), table(*shape(150, 2), 2, 1), read(t, N), zeros(t, 150)]))
recipe(f"softmax_{ANY}")(lambda t: Launch(3, (1, 32), [read(t, N), write(t, N), *ints(100)]))
recipe(f"rmsnorm_{ANY}")(lambda t: Launch(2, 1024, [read(t, 2200), write(t, 2200), read(t, 1100), *ints(1100, 1024), *values("f32", 1e-5)]))
recipe(f"layernorm_{ANY}")(lambda t: Launch(2, 1024, [
    read(t, 2200), write(t, 2200), read(t, 1100), read(t, 1100, 1), *ints(1100, 1024), *values("f32", 1e-5)]))
recipe(f"asort_(?:asc|desc)_{ANY}")(lambda t: Launch(3, 128, [read(t, N), write("u32", N), *ints(100, 128)], shared=512))


@recipe(f"rope(_i|_thd)?_{ANY}")
def _(kind, t):
    dims = {"_i": (3, 100), "_thd": (1, 10, 3, 10), None: (3, 100, 10)}[kind]
    return Launch(2, 128, [read(t, N), read(t, 50, 1), read(t, 50, 2), write(t, N), *ints(*dims, 0)])


# candle: convolutions and pools, on 1 x 3 x 100 and 1 x 3 x 10 x 10.

LINE, IMAGE = shape(1, 3, 100), shape(1, 3, 10, 10)
recipe(f"conv1d_{ANY}")(lambda t: Launch(2, 128, [
    *sizes(N, 100, 1, 1, 1), table(*LINE, *shape(2, 3, 3)), read(t, N), read(t, 18), write(t, 200)]))
recipe(f"conv_transpose1d_{ANY}")(lambda t: Launch(2, 128, [
    *sizes(N, 100, 1, 1, 0, 1), table(*LINE, *shape(3, 2, 3)), read(t, N), read(t, 18), write(t, 200)]))
recipe(f"conv2d_{ANY}")(lambda t: Launch(2, 128, [
    *sizes(N, 10, 10, 1, 1, 1), table(*IMAGE, *shape(2, 3, 3, 3)), read(t, N), read(t, 54), write(t, 200)]))
recipe(f"conv_transpose2d_{ANY}")(lambda t: Launch(2, 128, [
    *sizes(N, 10, 10, 1, 1, 0, 1), table(*IMAGE, *shape(3, 2, 3, 3)), read(t, N), read(t, 54), write(t, 200)]))
recipe(f"(?:avg|max)_pool2d_{ANY}")(lambda t: Launch(1, 128, [*sizes(N, 2, 2, 2, 2), table(*IMAGE), read(t, N), write(t, 75)]))
recipe(f"im2col1d_{ANY}")(lambda t: Launch(3, 128, [*sizes(N, 100, 3, 1, 1, 1), table(*LINE), read(t, N), write(t, 900)]))
recipe(f"im2col_{ANY}")(lambda t: Launch(3, 128, [*sizes(N, 5, 5, 2, 2, 2, 0, 1), table(*IMAGE), read(t, N), write(t, N)]))
recipe(f"col2im1d_{ANY}")(lambda t: Launch(2, 128, [*sizes(202, 101, 50, 2, 3, 2), read(t, N), write(t, 202)]))
recipe(f"upsample_nearest2d_{ANY}")(lambda t: Launch(4, 128, [
    *sizes(13, 13), *values("f64", 10 / 13, 10 / 13), table(*IMAGE), read(t, N), write(t, 507)]))
recipe(f"upsample_bilinear2d_{ANY}")(lambda t: Launch(4, 128, [
    *sizes(13, 13), *values("u8", 0, 0), *values("f64", 0), *values("u8", 0), *values("f64", 0), table(*IMAGE), read(t, N), write(t, 507)]))

# candle: quantised weights.

recipe(rf"dequantize_block_(q[2-6]_K)_{ANY}")(lambda q, t: Launch(2, 32 if q == "q4_K" else 64, [quantised(q, 512), write(t, 512)]))
recipe(rf"dequantize_block_(q[48]_[01])_{ANY}")(lambda q, t: Launch(2, 32, [quantised(q, 512), write(t, 512), *ints(16)]))
recipe(rf"dequantize_block_(q5_[01])_{ANY}")(lambda q, t: Launch(1, 256, [quantised(q, 512), write(t, 512), *ints(512)]))
recipe(f"dequantize_mul_mat_vec_{Q}(?:_cuda)?")(lambda q: Launch(4, 32, [
    quantised(q, 4096), read("f32", 1024), write("f32", 4), *ints(1024, 4)[: 1 if q == "q5_k" else 2]]))
recipe(f"(?:mmvq_gguf_)?quantize_q8_1(?:_{ANY})?")(lambda t: Launch((2, 2), 256, [read(t or "f32", 1000), write("bits", 1152), *ints(500, 512)]))
recipe(f"mul_mat_{Q}")(lambda q: Launch(1, (32, 4), [
    quantised(q, 20 * 1024), quantised("q8_1", 3 * 1024), write("f32", 60), *ints(1024, 20, 3, 1024, 20)]))


@recipe(rf"(?:mul_mat_vec_{Q}_q8_1|mmvq_gguf_{Q}_{ANY}_plain)_cuda(\d)")
def _(old, q, t, batch):
    buffers = [quantised(old or q, 4 * 1024), quantised("q8_1", batch * 1024), write(t or "f32", 4 * batch)]
    return Launch(4 if batch == 1 else 2, (32, 4 if batch <= 4 else 2), [*buffers, *ints(1024, 4, 1024 if old else 32, 4)])


# mistral.rs

T = r"(float|__half|__nv_bfloat16|unsigned char|unsigned int|int|long)"
YES = values("u8", 1)
recipe(rf"gemv_kernel_batched<{T}, \w+, (\d+), (\d+)>")(lambda t, threads, batch: Launch(3, threads, [
    read(t, 3 * 600), read(t, batch * 600, 1), read(t, 3), write(t, 3 * batch), *ints(3, 600), *YES]))
recipe(f"fp8_to_dtype_kernel<{T}>")(lambda t: Launch(3, 128, [read("e4m3", N), write(t, N), *sizes(N)]))
recipe(f"dtype_to_fp8_kernel<{T}>")(lambda t: Launch(3, 128, [read(t, N), write("e4m3", N), *sizes(N)]))
recipe(f"dequant_fp8_vector_kernel<{T}>")(lambda t: Launch(3, 256, [read("e4m3", 384), read("f32", 3), write(t, 384), *sizes(384)]))
recipe(f"quant_fp8_vector_kernel<{T}>")(lambda t: Launch(3, 256, [read(t, 384), write("e4m3", 384), write("f32", 3), *sizes(384)]))
recipe(f"dequant_fp8_blockwise_kernel<{T}>")(lambda t: Launch((2, 1), (32, 32), [
    read("e4m3", 2400), read("f32", 2), write(t, 2400), *ints(20, 120, 120, 2, 64, 64)]))
recipe(f"quant_fp8_blockwise_kernel<{T}>")(lambda t: Launch((2, 1), (32, 32), [
    read(t, 2400), write("e4m3", 2400), write("f32", 2), *ints(20, 120, 120, 2, 64, 64)]))
recipe(f"fp8_matmul_tiled<{T}.*")(lambda t: Launch(2, (32, 32), [
    read(t, 640), read("e4m3", 5120), read("f32", 2), write(t, 200), *ints(5, 40, 128, 2, 64, 64)]))
recipe(f"bitwise_\\w+<{T}>")(lambda t: Launch(3, 128, [read(t, N), read(t, N, 1), write(t, N), *ints(N)]))
recipe(f"leftshift_kernel<{T}>")(lambda t: Launch(3, 128, [read(t, N), write(t, N), *ints(N, 3)]))
recipe(f"fused_glu_kernel(_vec4)?<{T}.*")(lambda wide, t: Launch(3, 128, [read(t, N), read(t, N, 1), write(t, N), *ints(75 if wide else N, 0)]))
recipe(f"gptoss_swiglu_kernel(_vec4)?<{T}.*")(lambda wide, t: Launch(3, 128, [
    read(t, N), read(t, N, 1), write(t, N), *ints(75 if wide else N), *values("f32", 1.702, 3)]))
recipe(f"softmax_with_sinks_kernel<{T}>")(lambda t: Launch(4, 128, [
    read(t, 400), read(t, 2), read(t, 200, 1), write(t, 400), *ints(1, 2, 2, 100), *values("f32", 1)], shared=1024))
recipe(f"rotary_embedding_kernel<{T}.*")(lambda t: Launch(3, 32, [
    write(t, 192), write(t, 96), read(t, 24), read(t, 24, 1), *ints(8), *sizes(64, 32), *ints(4, 2, 16)]))
recipe(rf"dequantize_(\d)bit_(?:u8|32)_kernel<{T}>")(lambda bits, t: Launch(1, 256, [
    read("bits", 800 if bits == 3 else 200), read(t, 20), read(t, 20, 1), write(t, 2000 if bits == 3 else 1600 // bits), *ints(10, 20)]))
recipe(rf"kDequantizeBlockwise<{T}, 512, 64, 8, (\d)>")(lambda t, kind: Launch(2, 64, [
    read("f32", 256), read("bits", 1024), read("f32", 32), write(t, 2048 if kind else 1024), *ints(32 if kind else 64, 2048 if kind else 1024)]))
recipe(f"mxfp4_matmul_tiled<{T}.*")(lambda t: Launch(1, (16, 16), [
    read(t, 640), read("bits", 2560), table(*[120 + i % 9 for i in range(160)], type="u8"), read(t, 40), write(t, 200), *ints(5, 40, 128), *YES]))
recipe(r"gptq_marlin_repack_kernel<256, (\d), (\w+)>")(lambda bits, permutes: Launch(2, 256, [
    read("bits", 512 * bits), table(*[i * 5 % 32 for i in range(32)], type="u32"), write("bits", 512 * bits), *ints(32, 128)], shared=48 << 10))
recipe(r"awq_marlin_repack_kernel<256, (\d)>")(lambda bits: Launch(2, 256, [
    read("bits", 512 * bits), write("bits", 512 * bits), *ints(32, 128)], shared=48 << 10))
recipe(r"shuffle_([234])bit_kernel")(lambda bits: Launch(2, 32, [write("bits", 512 * bits), *ints(64, 64)]))


@recipe(rf"afq_(dequantize|quantize|qmv|qmm)(?:_(\d)bit)?_kernel<{T}(?:, (\d))?, (\d\d+).*")
def _(op, odd_bits, t, bits, group):
    rows, cols = 5, 256
    packed, groups = rows * cols * (odd_bits or bits) // 8, rows * cols // group
    weights = [read("bits", packed), read(t, groups), read(t, groups, 1)]
    if op == "dequantize":
        return Launch(rows, 256, [*weights, write(t, rows * cols), *ints(rows, cols)])
    if op == "quantize":
        return Launch(-(-groups // 8), 256, [read(t, rows * cols), zeros("bits", packed), write(t, groups), write(t, groups), *ints(rows, cols)])
    return Launch(*((2, 256) if op == "qmv" else (1, (32, 32))), [read(t, 2 * cols), *weights, write(t, 2 * rows), *ints(2, rows, cols)])


@recipe(r"gemm_half_q_half_gptq_(\d)bit_kernel<true, (\d)>")
def _(bits, rows):
    weights = [read("bits", 128 * 64 * bits // 8), read("bits", 64 * bits // 8, 1), table(*[0.002] * 64, type="f16")]
    return Launch(1, 128, [read("f16", rows * 128), *weights, zeros("f16", rows * 64), *ints(rows, 64, 128, 1), *sizes(0)])


recipe(r"reconstruct_exllama_(\d)bit_kernel")(lambda bits: Launch(1, 128, [
    read("bits", 32 * 64 * bits // 8), *sizes(0), read("bits", 64 * bits // 8, 1), read("f16", 64), *ints(32, 64, 1), write("f16", 2048)]))


# Tensor cores: ggml's quantised product, as both engines have it, and Marlin.

GGML_TYPES = {2: "q4_0", 12: "q4_k", 14: "q6_k"}


@recipe(r"mul_mat_q<\(ggml_type\) ?(2|12|14), 16, true>")
def _(number):
    q, rows, depth, columns = GGML_TYPES[number], 100, 512, 13
    # Each 128 activations follow 16 bytes of scales. ggml pads their buffer with a tile.
    scales = pack("f16", [0.5 + i / 32 for i in range(8)])
    activations = b"".join(scales + seeded("bits", 128, block) for block in range(depth // 128 * columns + 128))
    return Launch(1, (32, 8), [
        quantised(q, rows * depth), Argument("r", "bits", activations), *sizes(0, 0), write("f32", rows * columns), *sizes(0),
        *ints(depth, rows, columns, depth // BLOCKS[q][0], columns, rows, 1, 1, 0, 0, 0, 1, 1, 0, 0, 0, columns)], shared=64 << 10)


# Two blocks share each column, and add their sums under a lock.
recipe(r"Marlin<(__half), 256, 1, 8, 8, 4, 8, .*")(lambda t: Launch(2, 256, [
    read(t, 5 * 512), read("bits", 512 * 64), write(t, 5 * 128), read(t, 512, 1), read("bits", 256, 1), *sizes(0),
    *ints(5, 128, 512, 4), zeros("i32", 16)], shared=96 << 10))
