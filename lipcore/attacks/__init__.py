"""Adversarial attacks on the node features, and the certified robustness that they are compared with.

- `run.py`: `attack`, the entry point. It returns the attacked and the certified score at each budget ε.
- `plan.py`: checks the options, and selects the nodes, the snapshots and the runs.
- `attacker.py`: executes the runs at one budget.
- `methods.py`: PGD, Auto-PGD and a momentum attack on a smoothed loss.
- `objectives.py`: the losses that they maximise.
- `ball.py`: projection on the ℓ2 or ℓ∞ ball.
- `surrogate.py` and `restricted_network.py`: the differentiable float32 model that gives the gradients.
- `forecast.py`: the surrogate and the certified score where a forecast has fills or a consensus.
- `broken_sensors.py`: the attack with `faulty`, which breaks a few sensors in place of spending a budget.
- `evaluation.py`: scores a perturbation on the served model, and checks it against the certificate.
- `state.py`: what a checkpoint holds.
"""
