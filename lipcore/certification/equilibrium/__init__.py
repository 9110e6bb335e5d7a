"""The contraction proof of an equilibrium network, and the error of its fixed-point solve."""
