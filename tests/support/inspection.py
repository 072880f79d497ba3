"""What NumPy makes of a tensor, in the terms of stats/, check and diff."""

import json

import numpy as np
from support.program import run

NUMPY_DTYPES = ("f8", "f4", "f2", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?", "c8", "c16")


def strict_json(data):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(data.decode("ascii"), parse_constant=refuse)


def report(status, *args):
    """The --json report of a check or diff that must end with `status`."""
    result = run(*args, "--json")
    assert (result.returncode, result.stderr) == (status, b"")
    return strict_json(result.stdout)


def random_bits(dtype, *shape, seed=0):
    if np.dtype(dtype) == bool:
        return np.random.default_rng(seed).random(shape) < 0.5
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(bytearray(np.random.default_rng(seed).bytes(size)), dtype).reshape(shape)


def sightings(values):
    """The counts and first places that check gives."""
    with np.errstate(all="ignore"):
        halves = np.stack([values.real, values.imag]).astype(np.float64)
        overflows = np.isinf(halves.astype(np.float16)).any(axis=0) & np.isfinite(values)
    masks = {"nan": np.isnan(values), "inf": np.isinf(values) & ~np.isnan(values), "f16_overflow": overflows}
    firsts = {
        f"first_{kind}": np.argwhere(mask)[0].tolist() if mask.any() else None for kind, mask in masks.items()
    }
    return {kind: int(mask.sum()) for kind, mask in masks.items()} | firsts


def distance(a, b, atol=0, rtol=0):
    """The figures that diff gives, for values that f64 or c128 holds."""
    with np.errstate(all="ignore"):
        a, b = (np.ravel(side).astype(np.result_type(a, b, np.float64)) for side in (a, b))
        finite = np.isfinite(a) & np.isfinite(b)
        # NumPy 1's isclose() takes a complex Inf for NaN.
        changed = np.where(finite, ~np.isclose(b, a, rtol, atol), (a != b) & ~(np.isnan(a) & np.isnan(b)))
        error = np.abs(b[finite] - a[finite])
        return {
            "changed": int(changed.sum()),
            "nan_inf": int((changed & ~finite).sum()),
            "max_abs": error.max(initial=0),
            "rel_l2": np.linalg.norm(error) / np.linalg.norm(a[finite]) if error.any() else 0,
        }


def figures(row):
    return {key: float(row[key]) for key in ("changed", "nan_inf", "max_abs", "rel_l2")}
