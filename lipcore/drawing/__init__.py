"""Where to draw the nodes of a graph, and which part of a large graph to draw."""
