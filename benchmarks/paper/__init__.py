"""The experiments of Juvină et al., "Training Graph Neural Networks Subject to a Tight Lipschitz Constraint"."""
