"""The two stages of detection: a fast screen that passes ordinary snapshots, and a detailed test of the others."""

from lipcore.familiarity.feature_detector import examine_features, screen_features
from lipcore.familiarity.finding import Finding
from lipcore.familiarity.node_detector import examine_nodes, screen_nodes
from lipcore.graph.arrays import Array, Bools
from lipcore.models.input_profile import InputProfile


def screen(profile: InputProfile, x: Array) -> Bools:
    """Return a mask [B] of the snapshots of x [B, N, F] that need no detailed test."""
    return screen_features(profile.features, x) if profile.nodes is None else screen_nodes(profile.nodes, x)


def examine(profile: InputProfile, x: Array) -> Finding:
    """Test one input [steps, N, F] in detail: a snapshot, or a forecast's window."""
    return examine_features(profile.features, x) if profile.nodes is None else examine_nodes(profile.nodes, x)
