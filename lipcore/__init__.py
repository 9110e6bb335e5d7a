"""Graph neural networks with a proven Lipschitz bound.

The names exported here are the whole public interface. The modules below are internal.
"""

from lipcore import architectures, defences  # noqa: F401  They fill the registry.
from lipcore.attacks.run import AttackProgress, AttackResult, attack
from lipcore.certification.certificate import Certificate
from lipcore.certification.certify import certify
from lipcore.checkpoints import Checkpoints
from lipcore.errors import CertificateError, InputError, LipcoreError, TrainingError
from lipcore.evaluation.run import Evaluation, EvaluationProgress, evaluate
from lipcore.feeds.feed import Feed
from lipcore.feeds.state import FeedState
from lipcore.formats.files import read_files
from lipcore.formats.source import read_graph
from lipcore.graph.graph import Graph
from lipcore.inference.grid.contingencies import ContingencyProgress, ContingencyResult, contingencies
from lipcore.inference.predict import predict
from lipcore.inference.result import Prediction
from lipcore.models.model import Model
from lipcore.models.split import split_of
from lipcore.models.storage import load, save
from lipcore.options.attack import AttackOptions
from lipcore.options.training import Options
from lipcore.pyg.export import to_pyg
from lipcore.pyg.tracing import from_pyg
from lipcore.training.fit import fit
from lipcore.training.loop import Progress

__all__ = [
    "AttackOptions",
    "AttackProgress",
    "AttackResult",
    "Certificate",
    "CertificateError",
    "Checkpoints",
    "ContingencyProgress",
    "ContingencyResult",
    "Evaluation",
    "EvaluationProgress",
    "Feed",
    "FeedState",
    "Graph",
    "InputError",
    "LipcoreError",
    "Model",
    "Options",
    "Prediction",
    "Progress",
    "TrainingError",
    "attack",
    "certify",
    "contingencies",
    "evaluate",
    "fit",
    "from_pyg",
    "load",
    "predict",
    "read_files",
    "read_graph",
    "save",
    "split_of",
    "to_pyg",
]
