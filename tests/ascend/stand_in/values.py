"""How the stand-in's built-in operators read and write: they compute in float64, and round once."""

import numpy as np

FLOATS = ("float32", "float16", "bfloat16")
# CANN takes float64 in many operators, but only on its slow scalar cores. We must not need it.
ANY = (*FLOATS, "int64", "int32", "int8", "uint8", "bool")


def require_dtype(tensor, dtypes):
    if tensor.dtype.name not in dtypes:
        raise TypeError(f"got {tensor.dtype.name}, but takes only {', '.join(dtypes)}")


def read(value):
    if isinstance(value, list):
        return [read(item) for item in value]
    if isinstance(value, np.ndarray):
        return value.astype(np.float64 if value.dtype.name in FLOATS else value.dtype)
    return value


def write(outputs, results):
    for output, result in zip(outputs, results if isinstance(results, tuple) else [results], strict=True):
        if result is not None:
            if np.squeeze(result).shape != np.squeeze(output).shape:
                raise ValueError(f"an output has shape {output.shape}, but the result {np.shape(result)}")
            output[...] = np.reshape(result, output.shape).astype(output.dtype)


def checked_indices(indices, length):
    """On the chip, an index out of range is a fault or reads other memory."""
    if np.any(indices < 0) or np.any(indices >= length):
        raise IndexError(f"an index is outside 0..{length - 1}")
    return indices


def sum_into_rows(terms, rows, count):
    sums = np.zeros((count, *terms.shape[rows.ndim :]))
    np.add.at(sums, checked_indices(rows, count), terms)
    return sums
