"""The settings, as the caps that lipcore's readers take."""

from lipcore.graph.caps import Cap, Caps
from worker.config.limits import Limits
from worker.costs import cap

__all__ = ["cap", "caps_for"]

_ALWAYS_UNPACKED = 2**27
"""Constant columns pack a thousandfold, and up to this size that does no harm."""


def caps_for(limits: Limits, sent: int = 0) -> Caps:
    """`sent` is the size of the body."""
    unpacked = cap(limits, "max_body_bytes")
    if (by_ratio := max(limits.max_unpack_ratio * sent, _ALWAYS_UNPACKED)) < unpacked.most:
        unpacked = Cap(by_ratio, f"LIPSERVE_MAX_UNPACK_RATIO, which allows {limits.max_unpack_ratio} times the body")
    return Caps(
        unpacked=unpacked,
        memory=cap(limits, "max_document_bytes"),
        nodes=cap(limits, "max_nodes"),
        edges=cap(limits, "max_edges"),
        features=cap(limits, "max_features"),
    )
