"""Numbers as the paper's tables print them."""

import math


def number(value: float, *, share: bool) -> str:
    return f"{value:.1%}" if share else f"{value:.1f}" if abs(value) >= 10 else f"{value:.3f}"


def estimate(mean: float, low: float, high: float, *, share: bool) -> str:
    interval = (
        "no spread" if math.isnan(low) else f"{number(low, share=share)} to {number(high, share=share)}"
    )
    return f"{number(mean, share=share)} ({interval})"
