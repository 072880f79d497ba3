"""Seeded weights that reach every branch of the block encoders."""

from collections.abc import Callable

import numpy as np

Maker = Callable[[np.random.Generator, int], np.ndarray]


def _runs(values: np.ndarray, count: int) -> np.ndarray:
    """The first values, each repeated to make `count` in all."""
    return np.repeat(values, count // len(values))


def _powers(rng: np.random.Generator, count: int, run: int, low: float, high: float) -> np.ndarray:
    return _runs(2 ** rng.uniform(low, high, count // run), count)


def _ties(rng: np.random.Generator, count: int) -> np.ndarray:
    """Halves up to a peak that gives some type a scale of one, so that both signs often share the peak."""
    peaks = _runs(rng.choice([1.5, 4, 7.5, 8, 15.5, 16, 32, 127], count // 256), count)
    return np.clip(np.round(rng.normal(size=count) * peaks * 2) / 2, -peaks, peaks)


def _near_constant(rng: np.random.Generator, count: int) -> np.ndarray:
    noise = rng.normal(size=count) * _powers(rng, count, 32, -25, -8)
    return _runs(rng.normal(size=count // 32), count) * (1 + noise)


MAKERS: dict[str, Maker] = {
    "normal": lambda rng, n: rng.normal(0, 0.02, n),
    "heavy_tailed": lambda rng, n: np.clip(rng.standard_cauchy(n), -6e4, 6e4),
    "all_positive": lambda rng, n: rng.random(n) + _runs(rng.integers(0, 3, n // 32), n),
    "all_negative": lambda rng, n: -rng.random(n) - _runs(rng.integers(0, 3, n // 32), n),
    "sparse": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.05),
    "constant": lambda rng, n: _runs(rng.normal(size=n // 64), n),
    "near_constant": _near_constant,
    "zero": lambda rng, n: rng.normal(size=n) * 0,
    "tiny": lambda rng, n: rng.normal(size=n) * _powers(rng, n, 256, -150, -10),
    "uneven": lambda rng, n: rng.normal(size=n) * _powers(rng, n, 16, -60, 12),
    "ties": _ties,
}


def sample(name: str, count: int, seed: int = 0) -> np.ndarray:
    """`count` is a multiple of 256."""
    return MAKERS[name](np.random.default_rng(seed), count).astype(np.float32)
