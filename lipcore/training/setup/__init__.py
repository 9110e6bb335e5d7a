"""Everything that is checked and decided before the first epoch.

- `plan.py`: `plan_training` checks the data against the options, and returns a `TrainingPlan`.
- `task.py`: infers the task from the labels, and fills in the options that follow from it.
- `hyperparameters.py`: the default widths, epochs and learning rate.
- `scaling.py`: standardisation of inputs and targets.
- `folding.py`: moves the standardisation into the weights, and out again.
- `warm_start.py`: the plan for fine-tuning an existing model.
"""
