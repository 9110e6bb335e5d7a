"""What a bounded change of the input can do at one input: radii, intervals and collective bounds."""
