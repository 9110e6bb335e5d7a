"""The neural networks as functions of tensors, without units, training or proofs."""
