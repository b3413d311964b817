"""95% intervals for a rate and for the difference of two."""

from math import hypot, sqrt

_Z = 1.959964


def rate_interval(successes: float, trials: float) -> tuple[float, float]:
    """Wilson's score interval."""
    middle = (successes + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * sqrt(successes * (1 - successes / trials) + _Z**2 / 4) / (trials + _Z**2)
    return max(0.0, middle - half), min(1.0, middle + half)


def difference_interval(one: tuple[int, int], other: tuple[int, int]) -> tuple[float, float]:
    """Newcombe's interval for one rate less the other; each is (successes, trials)."""
    rate, base = one[0] / one[1], other[0] / other[1]
    (low, high), (base_low, base_high) = rate_interval(*one), rate_interval(*other)
    return (
        rate - base - hypot(rate - low, base_high - base),
        rate - base + hypot(high - rate, base - base_low),
    )
