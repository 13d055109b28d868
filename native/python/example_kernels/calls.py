"""Checks operands and turns them into a C function's arguments, for arrays and tensors alike."""

from __future__ import annotations

from dataclasses import dataclass

_DTYPES = {"float32": 0, "float16": 1, "bfloat16": 2}
_ALL_ROWS = -1


@dataclass(frozen=True, kw_only=True)
class Operand:
    data: object
    """An address, or a tensor for `torch_op` to take one from."""
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements."""

    @property
    def row_stride(self) -> int:
        has_several_rows = len(self.shape) == 2 and self.shape[0] > 1
        return self.strides[0] if has_several_rows else 0

    @property
    def matrix_shape(self) -> tuple[int, ...]:
        """Its rows and columns, where a vector counts as one row."""
        return (1, *self.shape) if len(self.shape) == 1 else self.shape

    @property
    def has_dense_rows(self) -> bool:
        """Whether the C functions can address it as it is."""
        if not self.shape or 0 in self.shape:
            return True
        return self.row_stride >= 0 and (self.shape[-1] == 1 or self.strides[-1] == 1)


def _expect(
    name: str, operand: Operand, dtypes: tuple[str, ...], dimensions: tuple[int, ...]
) -> None:
    if operand.dtype not in dtypes:
        allowed = " or ".join(dtypes)
        raise TypeError(f"{name} must be {allowed} on this device, not {operand.dtype}")
    if len(operand.shape) not in dimensions:
        allowed = " or ".join(str(count) for count in dimensions)
        raise ValueError(f"{name} must have {allowed} dimensions, not shape {operand.shape}")


def check_indices(dtype: str, shape: tuple[int, ...]) -> None:
    if len(shape) != 1:
        raise ValueError(f"indices must have 1 dimension, not shape {shape}")
    is_empty = shape[0] == 0  # an empty list becomes an array of floats
    if not is_empty and not dtype.startswith(("int", "uint")):
        raise TypeError(f"indices must be integers, not {dtype}")


def token_bitmask(
    logits: Operand, bitmask: Operand, indices: Operand | None, extremes: list[int], *, on_cpu: bool
) -> list[object]:
    """`indices` is dense int64, and `extremes` holds the least and the greatest of them."""
    logits_dtypes = ("float32",) if on_cpu else tuple(_DTYPES)
    _expect("logits", logits, logits_dtypes, (1, 2))
    _expect("bitmask", bitmask, ("int32",), (1, 2))
    rows, vocab = logits.matrix_shape
    words = (vocab + 31) // 32
    wanted = (rows, words)
    if bitmask.matrix_shape != wanted:
        raise ValueError(
            f"logits of shape {logits.shape} need a bitmask of shape {wanted}, not {bitmask.shape}"
        )
    if not logits.has_dense_rows or (rows > 1 and logits.row_stride < vocab):
        raise ValueError(
            "the rows of logits must be contiguous, in order and apart; "
            f"its strides are {logits.strides}"
        )
    for index in extremes:
        if not 0 <= index < rows:
            raise IndexError(f"index {index} is not one of the {rows} rows of logits")

    arguments = [logits.data, _DTYPES[logits.dtype], rows, vocab, logits.row_stride]
    arguments += [bitmask.data, bitmask.row_stride]
    if indices is None:
        return [*arguments, None, _ALL_ROWS]
    return [*arguments, indices.data, indices.shape[0]]


def rms_norm(out: Operand, x: Operand, weight: Operand, epsilon: float) -> list[object]:
    _expect("x", x, ("float32",), (2,))
    _expect("weight", weight, ("float32",), (1,))
    if weight.shape != x.shape[1:]:
        raise ValueError(
            f"x of shape {x.shape} needs a weight of shape {x.shape[1:]}, not {weight.shape}"
        )
    if not epsilon >= 0:
        raise ValueError(f"epsilon must be 0 or more, not {epsilon}")
    return [out.data, out.row_stride, x.data, x.row_stride, weight.data, *x.shape, float(epsilon)]


def gemm(c: Operand, a: Operand, b: Operand) -> list[object]:
    _expect("a", a, ("float32",), (2,))
    _expect("b", b, ("float32",), (2,))
    if a.shape[1] != b.shape[0]:
        raise ValueError(f"a of shape {a.shape} cannot be multiplied by b of shape {b.shape}")
    m, n = c.shape
    k = a.shape[1]
    return [c.data, c.row_stride, a.data, a.row_stride, b.data, b.row_stride, m, n, k]
