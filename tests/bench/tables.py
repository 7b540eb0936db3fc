"""Markdown tables, and the figures in them."""

import math
import statistics

# Student's t for a two-sided 95% interval, by degrees of freedom. The last serves for all above it.
T_95 = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57, 6: 2.45, 7: 2.36, 8: 2.31, 9: 2.26, 19: 2.09}


def print_table(title, header, rows):
    print(f"\n### {title}\n")
    for row in header, ["---"] * len(header), *rows:
        print("|", " | ".join(row), "|", flush=True)


def verdict(met):
    return "met" if met else "**missed**"


def milliseconds(seconds):
    return f"{seconds * 1000:,.0f} ms"


def kilobytes(size):
    return f"{size / 1e3:,.1f} kB"


def megabytes(size):
    return f"{size / 1e6:,.1f} MB"


def percent(share):
    return f"{share:.2%}"


def mean_and_margin(values):
    """The mean, and half the width of its 95% confidence interval."""
    if len(values) < 2:
        return values[0], math.inf
    t = T_95[max(freedom for freedom in T_95 if freedom < len(values))]
    return statistics.mean(values), t * statistics.stdev(values) / math.sqrt(len(values))
