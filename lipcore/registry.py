"""The tables from the names in `Options` to the architectures and defences.

`lipcore.architectures` and `lipcore.defences` fill them. All other code asks `architecture_of` for the part that it
needs, and never tests a name.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lipcore.architectures.base import Architecture
    from lipcore.defences.base import Defence
    from lipcore.options.training import Options

DEFAULT_ARCHITECTURE = "gcn"

ARCHITECTURES: dict[str, "Architecture"] = {}
DEFENCES: dict[str, "Defence"] = {}
VARIANTS: dict[str, "Architecture"] = {}
"""By the option or the task that selects each: an architecture that adds a stage to any of the layered ones."""


def architecture_of(options: "Options") -> "Architecture":
    """How a model with these options is built, trained, stored and certified.

    A defence is a layered architecture with some of its parts replaced, so it takes the architecture's place here.
    """
    if options.task == "power_flow":
        return VARIANTS["power_flow"]
    if options.defence is not None:
        return DEFENCES[options.defence]
    if options.faults:
        return VARIANTS["faults"]
    return ARCHITECTURES[options.architecture or DEFAULT_ARCHITECTURE]
