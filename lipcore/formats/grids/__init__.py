"""Power grids from the files of power-flow programs."""
