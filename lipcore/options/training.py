"""The training options. Each is declared here once; the API schema and the docs derive from this file."""

from dataclasses import dataclass, field
from typing import Literal

from lipcore.errors import InputError, show
from lipcore.operators.sparse import Normalisation
from lipcore.options.rules import AnyOf, Choice, Declared, Flag, ListOf, Number, Registered, Text, Whole, declare
from lipcore.registry import ARCHITECTURES, DEFAULT_ARCHITECTURE, DEFENCES, architecture_of

Scale = Literal["raw", "standard"] | tuple[float, ...]

BOUND_RANGE = Number(1e-12, 1e12)
DEFAULT_HIDDEN = (16, 16)
SNAPSHOT_HIDDEN = (32, 32)

MOST_HOPS = 512
"""From input to output. The table behind the radii grows with the square of this."""

_SCALE = AnyOf(Choice("raw", "standard"), ListOf(Number(1e-30, 1e30)))
_FEATURE = AnyOf(Whole(0, 2**31), Text(r"[\s\S]*", "a name"))


@dataclass(frozen=True, kw_only=True)
class Options(Declared):
    """How to train. A trained model holds these with every choice filled in."""

    task: str | None = field(
        default=None,
        metadata=declare(
            Choice("node_classification", "node_regression", "graph_classification", "graph_regression", "forecast"),
            "What to predict. By default it follows from the shape of `y`, and snapshots with no `y` are a forecast.",
            chosen=True,
        ),
    )
    architecture: str | None = field(
        default=None,
        metadata=declare(
            Registered(ARCHITECTURES),
            "`gcn` mixes each node with its neighbours. `sage` weighs the node and its neighbours apart. "
            "`poly` has one weight matrix for each of `hops`. `equilibrium` iterates to a fixed point. "
            "By default `gcn`; `sage` for graph tasks and snapshots, but `poly` for regression over snapshots.",
            chosen=True,
        ),
    )
    hops: tuple[int, ...] | None = field(
        default=None,
        metadata=declare(
            ListOf(Whole(0, 128), longest=32),
            "For `poly`: the powers of the operator that each layer reads. By default 0, 1 and 2; for regression over "
            "snapshots, doubling up to 64.",
            chosen=True,
        ),
    )
    aggregation: str = field(
        default="sym",
        metadata=declare(
            Choice("sym", "mean", "sum", "sym_in", "mean_by_count"),
            "How neighbours are combined. Only with `sym` can a bound hold on every graph. The last two are those of "
            "PyTorch Geometric's layers.",
        ),
    )
    self_loop_weight: float | None = field(
        default=None,
        metadata=declare(
            Number(0, 1e6),
            "Keep the graph's self-loops, and give each other node one of this weight. By default 1 for `gcn`, and "
            "the other architectures drop self-loops.",
            chosen=True,
        ),
    )
    use_edge_weights: bool | None = field(
        default=None,
        metadata=declare(Flag(), "With false, every edge has weight 1. By default true.", chosen=True),
    )
    hidden: tuple[int, ...] | None = field(
        default=None,
        metadata=declare(
            ListOf(Whole(1, 2048), longest=64),
            "The widths of the hidden layers; `[]` is a one-layer model. "
            "By default 16-16, 64-64-64 for orthogonal weights, or 32-32 for mini-batches. "
            "For `equilibrium`: the size of each layer of states, by default `[10]`.",
            chosen=True,
        ),
    )
    activation: str | None = field(
        default=None,
        metadata=declare(
            Choice("relu", "leaky_relu", "tanh", "sigmoid", "silu", "maxmin"),
            "By default `relu`, or `maxmin` for orthogonal weights. "
            "`maxmin` needs even widths and, under a bound, orthogonal weights.",
            chosen=True,
        ),
    )
    lipschitz_bound: float | Literal["auto"] | None = field(
        default="auto",
        metadata=declare(
            AnyOf(BOUND_RANGE, Choice("auto", None)),
            'The largest ℓ2 gain from input to output. `"auto"` picks it on the validation nodes. '
            "With null there is no constraint, and the bound is still reported.",
        ),
    )
    weights: str | None = field(
        default=None,
        metadata=declare(
            Choice("signed", "nonnegative", "orthogonal"),
            'The kind of weights; `orthogonal` needs `gcn`. By default `signed`, and an `"auto"` bound '
            "also tries `orthogonal`.",
            chosen=True,
        ),
    )
    input_scale: Scale = field(
        default="raw",
        metadata=declare(
            _SCALE,
            "The input units of the bound and of radii: as sent, in training deviations, or one number per feature.",
        ),
    )
    output_scale: Scale = field(
        default="raw",
        metadata=declare(_SCALE, "For regression: the output units of the bound, in the same way."),
    )
    trusted_features: tuple[int | str, ...] | None = field(
        default=None,
        metadata=declare(
            ListOf(_FEATURE),
            "Features that nobody can perturb, by position or name. Bounds, tolerances and attacks leave them out.",
            chosen=True,
        ),
    )
    window: int | None = field(
        default=None,
        metadata=declare(Whole(1, 4096), "For `forecast`: the steps that go in. By default 12.", chosen=True),
    )
    horizon: int | None = field(
        default=None,
        metadata=declare(Whole(1, 1024), "For `forecast`: the steps that come out. By default 3.", chosen=True),
    )
    target: int | str | None = field(
        default=None,
        metadata=declare(
            _FEATURE, "For `forecast`: the feature to forecast. Required if there are several.", chosen=True
        ),
    )
    per_node: bool | None = field(
        default=None,
        metadata=declare(
            Flag(),
            "For snapshots: give each node offsets, biases and gains of its own, at no cost to the bound. The model "
            "then fits only these nodes. By default true, unless `split` holds nodes out.",
            chosen=True,
        ),
    )
    linear_path: bool | None = field(
        default=None,
        metadata=declare(
            Flag(),
            "For snapshots: add a linear map from all readings to all outputs. The model then fits only this graph. "
            "By default, regression has one where distant readings clearly help on the validation snapshots.",
            chosen=True,
        ),
    )
    pooling: str | None = field(
        default=None,
        metadata=declare(
            Choice("mean", "sum"),
            "For graph tasks: how the nodes' outputs are combined. By default `sum`, whose bound holds only "
            "up to the size of the largest training graph.",
            chosen=True,
        ),
    )
    solver: str | None = field(
        default=None,
        metadata=declare(
            Choice("lagrangian", "fixed_point"),
            "For `equilibrium`: how it trains. `lagrangian`, the default, is LP-GNN. `fixed_point` iterates, and "
            "backpropagates through every step.",
            chosen=True,
        ),
    )
    constraint_function: str | None = field(
        default=None,
        metadata=declare(
            Choice("lin", "lin-eps", "abs", "abs-eps", "squared"),
            "For `lagrangian`: how a state's distance from its fixed point is measured. By default `abs`.",
            chosen=True,
        ),
    )
    state_learning_rate: float | None = field(
        default=None,
        metadata=declare(
            Number(0, 10), "For `lagrangian`: Adam's rate for the states. By default 0.0002.", chosen=True
        ),
    )
    contraction: float | None = field(
        default=None,
        metadata=declare(
            Number(1e-3, 0.99),
            "For `equilibrium`: the largest contraction factor q. Higher reaches further, and solves more slowly. "
            "By default 0.7, or none where `lipschitz_bound` is null.",
            chosen=True,
        ),
    )
    message_width: int | None = field(
        default=None,
        metadata=declare(
            Whole(1, 512),
            "For `equilibrium`: the hidden units of each message and of the readout. By default 24.",
            chosen=True,
        ),
    )
    solver_steps: int | None = field(
        default=None,
        metadata=declare(
            Whole(1, 1000), "For `equilibrium`: the most steps of a solve during training. By default 20.", chosen=True
        ),
    )
    defence: str | None = field(
        default=None,
        metadata=declare(
            Registered(DEFENCES),
            'Another defence, for comparison. With one, a bound of `"auto"` means none. '
            "Only `adversarial` and `spectral` can be trained to a bound.",
            chosen=True,
        ),
    )
    adversarial_epsilon: float | None = field(
        default=None,
        metadata=declare(
            Number(1e-30, 1e30),
            "For `adversarial`: the root mean square, over training nodes, of each one's ℓ2 change, in `input_scale` "
            "units. By default a quarter of a typical feature's deviation.",
            chosen=True,
        ),
    )
    smoothing_noise: float | None = field(
        default=None,
        metadata=declare(
            Number(1e-30, 1e30),
            "For `smoothing`: the noise's deviation, in `input_scale` units. By default half a typical feature's.",
            chosen=True,
        ),
    )
    jaccard_threshold: float | None = field(
        default=None,
        metadata=declare(
            Number(-1, 1),
            "For `jaccard`: an edge is dropped if its nodes' readings have a lower cosine. By default 0.",
            chosen=True,
        ),
    )
    svd_rank: int | None = field(
        default=None,
        metadata=declare(Whole(1, 512), "For `svd`: the rank kept. By default 50.", chosen=True),
    )
    epochs: int | None = field(
        default=None,
        metadata=declare(
            Whole(0, 1_000_000),
            "The most epochs for one model. By default 2000, 400 for orthogonal weights, or enough for "
            "2500 mini-batches, up to 150. For `equilibrium`, enough for 1500 (600 for graph tasks), from 40 to 400. "
            "Classes on 10,000 nodes or more get a quicker schedule, unless this, the rate or the patience is set.",
            chosen=True,
        ),
    )
    batch_size: int | None = field(
        default=None,
        metadata=declare(
            Whole(1, 65536),
            "The snapshots or graphs in one step. By default 16 snapshots, or fewer on large graphs; for graph tasks "
            "and `equilibrium`, 32 graphs or a fiftieth of them.",
            chosen=True,
        ),
    )
    learning_rate: float | None = field(
        default=None,
        metadata=declare(
            Number(1e-8, 10),
            "Adam's highest rate. By default 0.01, or 0.02 for orthogonal weights and `equilibrium`.",
            chosen=True,
        ),
    )
    weight_decay: float | None = field(
        default=None,
        metadata=declare(
            Number(0, 10),
            "The ℓ2 penalty on weights. By default 0.0005, or 0 for orthogonal weights and mini-batches.",
            chosen=True,
        ),
    )
    patience: int | None = field(
        default=None,
        metadata=declare(
            Whole(1, 1_000_000),
            "Stop after this many epochs without a gain on the validation nodes. "
            "By default 200, or all of `epochs` for orthogonal weights and for mini-batches.",
            chosen=True,
        ),
    )
    seed: int = field(
        default=0,
        metadata=declare(
            Whole(0, 2**32 - 1),
            "Seeds the split and the starting weights. On one machine's CPU, it fixes the result.",
        ),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_architecture()
        self._check_hops()
        self._check_weights()
        self._check_defence()

    @property
    def layer_hops(self) -> tuple[int, ...]:
        """The powers of M that each layer reads, in rising order."""
        return ARCHITECTURES[self.architecture or DEFAULT_ARCHITECTURE].hops(self)

    @property
    def self_loops(self) -> bool:
        """Whether M has a self-loop at every node by default, as that of `gcn` has."""
        return ARCHITECTURES[self.architecture or DEFAULT_ARCHITECTURE].self_loops

    @property
    def normalisation(self) -> Normalisation:
        usual = 1.0 if self.self_loops else None
        loop_weight = usual if self.self_loop_weight is None else self.self_loop_weight
        return Normalisation(self.aggregation, loop_weight, self.use_edge_weights is not False)

    @property
    def rows_per_unit(self) -> int:
        """The rows that a layer has for each of its units: 2 for `rgcn`, which has means and variances."""
        return architecture_of(self).rows_per_unit

    def _check_architecture(self) -> None:
        architecture = ARCHITECTURES[self.architecture or DEFAULT_ARCHITECTURE]
        for owner, other in ARCHITECTURES.items():
            for name in other.own_options:
                if name not in architecture.own_options and (value := getattr(self, name)) is not None:
                    raise InputError(
                        f'{name} is {show(value)}, but is for architecture "{owner}". Set that, or leave it out.'
                    )
        architecture.check_options(self)

    def _check_defence(self) -> None:
        for owner, other in DEFENCES.items():
            for name in other.own_options:
                if self.defence != owner and getattr(self, name) is not None:
                    raise InputError(
                        f'{name} is for defence "{owner}", but defence is {show(self.defence)}. Leave it out.'
                    )
        if self.defence is not None:
            DEFENCES[self.defence].check_options(self)

    def _check_hops(self) -> None:
        if self.hops is None:
            return
        if self.architecture not in ("poly", None):
            raise InputError(
                f'hops is for architecture "poly", but architecture is "{self.architecture}". '
                "Change one or leave hops out."
            )
        if not self.hops or len(set(self.hops)) < len(self.hops):
            raise InputError(f"hops is {list(self.hops)}, but must list one or more different hops.")
        layers = 1 + len(DEFAULT_HIDDEN if self.hidden is None else self.hidden)
        if layers * max(self.hops) > MOST_HOPS:
            raise InputError(
                f"{layers} layers of up to {max(self.hops)} hops reach {layers * max(self.hops)} hops, past the "
                f"limit of {MOST_HOPS}. Use fewer layers in hidden, or shorter hops."
            )
        object.__setattr__(self, "hops", tuple(sorted(self.hops)))
        object.__setattr__(self, "architecture", "poly")

    def _check_weights(self) -> None:
        if self.weights == "orthogonal" and not self.self_loops:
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
        may_choose = self.weights is None and self.lipschitz_bound == "auto" and self.self_loops
        free = self.lipschitz_bound is None or (self.defence is not None and self.lipschitz_bound == "auto")
        if not (free or may_choose or self.weights == "orthogonal" or architecture_of(self).bounds_layer_norms):
            raise InputError(
                'Under a bound, activation "maxmin" needs weights "orthogonal" and architecture "gcn". '
                'Set those, or use activation "relu".'
            )
