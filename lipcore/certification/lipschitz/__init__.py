"""Upper and lower bounds on the Lipschitz constant of a layered network."""
