"""Statistics over seeds. docs/findings.md gives the methods and their measured coverage.

Each function reduces `seed`, keeps any other dimensions, and leaves out NaN.
"""

from fastq.stats.estimates import (
    COMPARISON,
    FOUND,
    SUMMARY,
    adjust,
    agreement,
    compare,
    seeds_needed,
    summarize,
    survival,
)

__all__ = [
    "COMPARISON",
    "FOUND",
    "SUMMARY",
    "adjust",
    "agreement",
    "compare",
    "seeds_needed",
    "summarize",
    "survival",
]
