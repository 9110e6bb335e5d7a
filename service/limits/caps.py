"""The settings, as the caps that lipcore's readers take."""

from lipcore.graph.caps import Cap, Caps
from worker.config.limits import Limits
from worker.costs import cap

__all__ = ["cap", "caps_for"]

_ALWAYS_UNPACKED = 2**27
"""Any body may unpack to this size. Constant columns compress a thousandfold, so a ratio alone would refuse them."""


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
