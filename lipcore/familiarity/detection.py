"""The two stages of a test: a quick screen that clears ordinary snapshots, and a closer look at the others."""

from lipcore.familiarity.features import examine_features, screen_features
from lipcore.familiarity.finding import Finding
from lipcore.familiarity.snapshots import examine_nodes, screen_nodes
from lipcore.graph.arrays import Array, Bools
from lipcore.models.input_profile import InputProfile


def screen(profile: InputProfile, x: Array) -> Bools:
    """[B]: true for each snapshot of x [B, N, F] that needs no closer look."""
    return screen_features(profile.features, x) if profile.nodes is None else screen_nodes(profile.nodes, x)


def examine(profile: InputProfile, x: Array) -> Finding:
    """Tests one input [steps, N, F]: a snapshot, or a forecast's window."""
    return examine_features(profile.features, x) if profile.nodes is None else examine_nodes(profile.nodes, x)
