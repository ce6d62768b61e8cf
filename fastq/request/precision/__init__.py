"""Choosing a float type where the user has not: float32 where it is seen to be enough.

`survey` finds what a request's numbers span, and `rules` holds them to the limits in docs/model.md.
`magnitudes` and `rates` read what is needed of a user's model from its trace.
"""

from fastq.request.precision.rules import enough_precision

__all__ = ["enough_precision"]
