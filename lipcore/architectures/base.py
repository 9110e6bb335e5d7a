"""All that the package asks of an architecture: how it is trained, stored, certified and attacked, and its cost."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor

from lipcore.attacks.plan import AttackPlan
from lipcore.attacks.surrogate import Surrogate, batched_surrogate
from lipcore.certification.certifier import Certifier
from lipcore.errors import InputError, show
from lipcore.models.cost import CostModel
from lipcore.models.model import Model, operator_of
from lipcore.models.tensor_reader import TensorReader
from lipcore.networks.base import Network
from lipcore.operators.base import Operator
from lipcore.options.training import Options
from lipcore.training.constraints.base import TrainableWeights
from lipcore.training.objectives.full_batch import Objective
from lipcore.training.objectives.mini_batches import MiniBatchObjective
from lipcore.training.setup.hyperparameters import Hyperparameters
from lipcore.training.setup.plan import TrainingPlan


class Architecture(ABC):
    """A subclass gives `certifier` and the three abstract methods. The defaults of the rest suit any `Network`."""

    certifier: ClassVar[type[Certifier]]
    """It runs the stored model, and says which proofs there are."""
    cost_model: ClassVar[type[CostModel]] = CostModel
    """The estimates by which the service admits a request."""
    own_options: ClassVar[tuple[str, ...]] = ()
    """The fields of `Options` that no other architecture reads."""
    self_loops: ClassVar[bool] = False
    """Whether M has a self-loop at every node by default."""
    rows_per_unit: ClassVar[int] = 1
    """The rows of weights that a layer has for each of its units."""
    needs_mini_batches: ClassVar[bool] = True
    """Whether its objective needs a `batch_size` even for one graph."""
    reads_edge_attr: ClassVar[bool] = False
    bounds_layer_norms: ClassVar[bool] = False
    """Whether training bounds the spectral norm of each layer, whatever `weights` is. Any activation then fits."""
    exports_to_pyg: ClassVar[bool] = False
    """Whether its predictions are those of a plain `LayeredNetwork` on the graph as it is given."""

    # Options

    def hops(self, options: Options) -> tuple[int, ...]:
        """The powers of M that each layer reads, in rising order."""
        return (1,)

    def allowed_options(self, options: Options) -> Mapping[str, tuple[object, ...]]:
        """The options that it restricts, each with its allowed values."""
        unused = dict.fromkeys(("defence", "adversarial_epsilon", "linear_layers", "head_layers"), (None,))
        return {"weights": ("signed", None), **unused, "linear_path": (False, None)}

    def check_options(self, options: Options) -> None:
        for name, allowed in self.allowed_options(options).items():
            if (value := getattr(options, name)) not in allowed:
                raise InputError(self.refusal(options, name, value))

    def refusal(self, options: Options, name: str, value: object) -> str:
        """The error message for an option that `allowed_options` excludes."""
        return f'{name} is {show(value)}, but architecture "{options.architecture}" cannot use it. Leave it out.'

    def default_options(self, options: Options) -> dict[str, Any]:
        """Values for those of `own_options` that are left out."""
        return {}

    def default_hyperparameters(self, plan: TrainingPlan) -> dict[str, Any]:
        """The fields of `Hyperparameters` whose usual defaults do not suit it."""
        return {}

    # Training

    @abstractmethod
    def new_weights(
        self, plan: TrainingPlan, hyperparameters: Hyperparameters, device: torch.device
    ) -> TrainableWeights:
        """The parameters to train, with their constraint."""

    def new_objective(self, plan: TrainingPlan, device: torch.device) -> Objective:
        return MiniBatchObjective(plan, device)

    def training_operator(self, plan: TrainingPlan) -> Operator:
        return operator_of(plan.options, plan.graph, plan.forecast_parts)

    @abstractmethod
    def enforce_bound(self, plan: TrainingPlan, network: Network, limit: float | None) -> Network:
        """Round a trained float64 network to float32, so that its proven bound at the nodes is at most `limit`.

        `lipcore.training.finish.shrink` does most of this.
        """

    # Storage

    @abstractmethod
    def load_network(self, tensors: TensorReader, options: Options) -> Network:
        """The reverse of `Network.named_tensors`. It raises `ValueError` or `KeyError` for a damaged file."""

    def check_model(self, model: Model) -> None:  # noqa: B027
        """Raise `ValueError` if the parts of a loaded model do not fit together."""

    # Attacks

    def attack_basis(self, plan: AttackPlan) -> Tensor | None:
        """An orthonormal basis, [columns, rank], of the feature perturbations that affect the model, if it is small."""
        return None

    def surrogate(self, plan: AttackPlan, device: torch.device, seed: int, basis: Tensor | None = None) -> Surrogate:
        """The differentiable model that an attack uses. With a `basis`, it takes perturbations in that basis."""
        return batched_surrogate(plan, device)
