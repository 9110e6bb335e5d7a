"""The validated graph, and the validation of a graph document: a mapping with PyG's names, such as `x`.

graph.py        `Graph`, `Edges` and `Labels`, and their hashes
document.py     a graph document to a `Graph`
arrays.py       nested lists to numpy arrays, with errors that name the entry
edges.py        edge lists to one canonical form
labels.py       classification and regression labels
coordinates.py  node positions, for drawing
clock.py        timestamps: the sampling step, gaps and time-of-day features
caps.py         limits on the size of an input
nodes.py        selecting and permuting nodes
splits.py       training, validation and test splits
summary.py      the statistics that describe a data set
"""
