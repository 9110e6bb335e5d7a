"""Ridge regression, as a baseline and as the linear path of a model.

- `ridge.py`: the solver, and its variant under a bound on the spectral norm.
- `regression.py`: builds the design matrices from a `TrainingPlan`, and decides whether a model gets a linear path.
"""
