"""Ridge regression, as a baseline and as the linear path of a model."""
