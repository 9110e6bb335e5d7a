"""The float64 forward pass that all proofs refer to, with a bound on its rounding error."""
