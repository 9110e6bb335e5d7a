"""Training under a Lipschitz constraint. Start at `fit.py`.

- `fit.py`: from a graph and options to a certified model.
- `setup/`: checks the data and the options, and makes the `TrainingPlan`.
- `trainer.py`: trains one set of weights under a bound, and makes a model of the result.
- `loop.py`: the Adam loop, with its learning-rate schedule and early stopping.
- `constraints/`: keeps the weights under the bound. The DFB projection is in `constraints/dfb.py`.
- `objectives/`: the losses, for full-batch and mini-batch training.
- `bound_search.py`: chooses the bound for `lipschitz_bound: "auto"`, by the scores in `certified_scores.py`.
- `bound_descent.py`: trains that search's models for one kind of weights.
- `finish.py`: rounds the trained weights to float32, and proves that they meet the bound.
- `linear/`: ridge regression, as a baseline and as a model's linear path.
- `power_flow/`: trains from a grid's case alone, on scenarios with outages.
- `metrics.py` and `conformal.py`: accuracy or RMSE, and the conformal error band.
- `resume.py`: what a checkpoint holds.
- `cuda/`: experimental CUDA kernels, off by default.

Training works in "training units": inputs and regression targets are standardised, and the propagation matrix M is
divided by a constant so that activations keep their size. `setup/folding.py` moves these factors into the weights.
"""
