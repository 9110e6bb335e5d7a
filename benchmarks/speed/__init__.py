"""Each kind of work beside its peer, in one run and with the same threads."""
