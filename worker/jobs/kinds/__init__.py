"""The kinds of job. Each is one file with its request, its cost and its run.

    base.py     `JobKind`, and what its two methods are given
    train.py    training
    attack.py   attacks
    contingencies.py  the contingency analysis of a grid
    evaluate.py back-tests

To add a kind, subclass `JobKind`, list it in `JOB_KINDS`, and give it a route that calls `Submission.queue`. This
package loads torch, so the API and a job's own process import it, but the supervisor does not.
"""

from worker.jobs.kinds.attack import AttackJob
from worker.jobs.kinds.base import JobKind
from worker.jobs.kinds.contingencies import ContingencyJob
from worker.jobs.kinds.evaluate import EvaluationJob
from worker.jobs.kinds.train import TrainingJob

JOB_KINDS: dict[str, JobKind] = {
    kind.name: kind for kind in (TrainingJob(), AttackJob(), ContingencyJob(), EvaluationJob())
}
