"""Equilibrium models on the data sets of Tiezzi et al., with and without a certificate."""
