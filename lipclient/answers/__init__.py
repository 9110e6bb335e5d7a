"""The documents that the API answers with. The routes write them, and the client reads them."""

from lipclient.answers.base import Answer, Health, Identity, Page, Problem, Readiness
from lipclient.answers.certificates import Certificate, Envelope, SigningKeys
from lipclient.answers.datasets import Dataset, DatasetDetail, Drawing, GraphSummary, Preview, Readings
from lipclient.answers.feeds import Feed, FeedEvent, FeedSummary
from lipclient.answers.grids import ContingencyResult
from lipclient.answers.jobs import (
    AnyProgress,
    AttackProgress,
    AttackResult,
    EvaluationResult,
    Job,
    Progress,
    Scores,
    Series,
)
from lipclient.answers.models import Model, Promotion, PromotionRecord, Promotions, Split, Trained, TrainingResult
from lipclient.answers.predictions import Prediction

__all__ = [
    "Answer",
    "AnyProgress",
    "AttackProgress",
    "AttackResult",
    "Certificate",
    "ContingencyResult",
    "Dataset",
    "DatasetDetail",
    "Drawing",
    "Envelope",
    "EvaluationResult",
    "Feed",
    "FeedEvent",
    "FeedSummary",
    "GraphSummary",
    "Health",
    "Identity",
    "Job",
    "Model",
    "Page",
    "Prediction",
    "Preview",
    "Problem",
    "Progress",
    "Promotion",
    "PromotionRecord",
    "Promotions",
    "Readiness",
    "Readings",
    "Scores",
    "Series",
    "SigningKeys",
    "Split",
    "Trained",
    "TrainingResult",
]
