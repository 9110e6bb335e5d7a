"""The training options. Each is declared here once; the API schema and the docs derive from this file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

from lipcore.errors import InputError, unknown_name
from lipcore.rules import AnyOf, Choice, ListOf, Number, Rule, Whole

Scale = Literal["raw", "standard"] | tuple[float, ...]

BOUND_RANGE = Number(1e-12, 1e12)
DEFAULT_HIDDEN = (16, 16)

_MOST_HOPS = 512
"""From input to output. The table behind the radii grows with the square of this."""

_SCALE = AnyOf(Choice("raw", "standard"), ListOf(Number(1e-30, 1e30)))


def _declare(rule: Rule, meaning: str, *, chosen: bool = False) -> dict[str, Any]:
    """Field metadata. Where `chosen` is set, None means that training picks the value."""
    return {"rule": AnyOf(rule, Choice(None)) if chosen else rule, "allowed": rule, "meaning": meaning}


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to train. A trained model holds these with every choice filled in."""

    task: str | None = field(
        default=None,
        metadata=_declare(
            Choice("node_classification", "node_regression"),
            "What to predict. By default it follows from the shape of `y`.",
            chosen=True,
        ),
    )
    architecture: str = field(
        default="gcn",
        metadata=_declare(
            Choice("gcn", "sage", "poly"),
            "`gcn` mixes each node with its neighbours. `sage` weighs the node and its neighbours apart. "
            "`poly` has one weight matrix for each of `hops`.",
        ),
    )
    hops: tuple[int, ...] | None = field(
        default=None,
        metadata=_declare(
            ListOf(Whole(0, 128), longest=32),
            "For `poly`: the powers of the operator that each layer reads. By default 0, 1 and 2.",
            chosen=True,
        ),
    )
    aggregation: str = field(
        default="sym",
        metadata=_declare(
            Choice("sym", "mean", "sum"),
            "How neighbours are combined. Only `sym` gives a bound that holds on every graph.",
        ),
    )
    hidden: tuple[int, ...] | None = field(
        default=None,
        metadata=_declare(
            ListOf(Whole(1, 2048), longest=64),
            "The widths of the hidden layers; `[]` is a one-layer model. "
            "By default 16-16, or 64-64 for orthogonal weights.",
            chosen=True,
        ),
    )
    activation: str | None = field(
        default=None,
        metadata=_declare(
            Choice("relu", "leaky_relu", "tanh", "sigmoid", "silu", "maxmin"),
            "By default `relu`, or `maxmin` for orthogonal weights. "
            "`maxmin` needs even widths and, under a bound, orthogonal weights.",
            chosen=True,
        ),
    )
    lipschitz_bound: float | Literal["auto"] | None = field(
        default="auto",
        metadata=_declare(
            AnyOf(BOUND_RANGE, Choice("auto", None)),
            'The largest ℓ2 gain from input to output. `"auto"` picks it on the validation nodes. '
            "With null there is no constraint, and the bound is still reported.",
        ),
    )
    weights: str | None = field(
        default=None,
        metadata=_declare(
            Choice("signed", "nonnegative", "orthogonal"),
            'The kind of weights; `orthogonal` needs `gcn`. By default `signed`, and an `"auto"` bound '
            "also tries `orthogonal`.",
            chosen=True,
        ),
    )
    input_scale: Scale = field(
        default="raw",
        metadata=_declare(
            _SCALE,
            "The input units of the bound and of radii: as sent, in training deviations, or one number per feature.",
        ),
    )
    output_scale: Scale = field(
        default="raw",
        metadata=_declare(_SCALE, "For regression: the output units of the bound, in the same way."),
    )
    epochs: int | None = field(
        default=None,
        metadata=_declare(
            Whole(0, 1_000_000),
            "The most epochs for one model. By default 2000, or 400 for orthogonal weights.",
            chosen=True,
        ),
    )
    learning_rate: float | None = field(
        default=None,
        metadata=_declare(
            Number(1e-8, 10),
            "Adam's highest rate. By default 0.01, or 0.02 for orthogonal weights.",
            chosen=True,
        ),
    )
    weight_decay: float | None = field(
        default=None,
        metadata=_declare(
            Number(0, 10),
            "The ℓ2 penalty on weights. By default 0.0005, or 0 for orthogonal weights.",
            chosen=True,
        ),
    )
    patience: int | None = field(
        default=None,
        metadata=_declare(
            Whole(1, 1_000_000),
            "Stop after this many epochs without a gain on the validation nodes. "
            "By default 200, or all of `epochs` for orthogonal weights.",
            chosen=True,
        ),
    )
    seed: int = field(
        default=0,
        metadata=_declare(
            Whole(0, 2**32 - 1),
            "Seeds the split and the starting weights. On one machine's CPU, it fixes the result.",
        ),
    )

    def __post_init__(self) -> None:
        for option in fields(self):
            value = option.metadata["rule"].check(option.name, getattr(self, option.name))
            object.__setattr__(self, option.name, value)
        self._check_hops()
        self._check_weights()

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        """Build options from names and values. An unknown name is an error."""
        known = [option.name for option in fields(cls)]
        for name in values:
            if name not in known:
                raise unknown_name("option", name, known)
        return cls(**values)

    @property
    def layer_hops(self) -> tuple[int, ...]:
        """The powers of M that each layer reads, in rising order."""
        return {"gcn": (1,), "sage": (0, 1)}.get(self.architecture) or self.hops or (0, 1, 2)

    @property
    def self_loops(self) -> bool:
        """Whether M has a self-loop at every node (`gcn`) or at none."""
        return self.architecture == "gcn"

    def _check_hops(self) -> None:
        if self.hops is None:
            return
        if self.architecture != "poly":
            raise InputError(
                f'hops is for architecture "poly", but architecture is "{self.architecture}". '
                "Change one or leave hops out."
            )
        if not self.hops or len(set(self.hops)) < len(self.hops):
            raise InputError(f"hops is {list(self.hops)}, but must list one or more different hops.")
        layers = 1 + len(DEFAULT_HIDDEN if self.hidden is None else self.hidden)
        if layers * max(self.hops) > _MOST_HOPS:
            raise InputError(
                f"{layers} layers of up to {max(self.hops)} hops reach {layers * max(self.hops)} hops, past the "
                f"limit of {_MOST_HOPS}. Use fewer layers in hidden, or shorter hops."
            )
        object.__setattr__(self, "hops", tuple(sorted(self.hops)))

    def _check_weights(self) -> None:
        if self.weights == "orthogonal" and self.architecture != "gcn":
            raise InputError(
                f'weights "orthogonal" needs architecture "gcn", but architecture is "{self.architecture}". '
                'Use "gcn", or weights "signed".'
            )
        if (self.activation or ("maxmin" if self.weights == "orthogonal" else "relu")) != "maxmin":
            return
        if any(width % 2 for width in self.hidden or ()):
            raise InputError(
                f'activation "maxmin" sorts pairs of channels, but hidden is {list(self.hidden or ())}. '
                "Use even widths, or name another activation."
            )
        may_choose = self.weights is None and self.lipschitz_bound == "auto" and self.architecture == "gcn"
        if self.lipschitz_bound is not None and self.weights != "orthogonal" and not may_choose:
            raise InputError(
                'Under a bound, activation "maxmin" needs weights "orthogonal" and architecture "gcn". '
                'Set those, or use activation "relu".'
            )
