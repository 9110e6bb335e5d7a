"""Everything that is checked and decided before the first epoch.

- `plan.py`: `plan_training` checks the data against the options, and returns a `TrainingPlan`.
- `task.py`: infers the task from the labels, and fills in the options that follow from it.
- `forecast.py`: the clock, the known features and the target's range of a forecast.
- `hyperparameters.py`: the default widths, epochs and learning rate.
- `scaling.py`: standardisation of inputs and targets.
- `folding.py`: moves the standardisation into the weights, and out again.
- `warm_start.py`: the plan for fine-tuning an existing model.
- `node_changes.py`: carries a forecast over to a network that has gained or lost sensors.
"""
