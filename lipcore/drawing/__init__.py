"""Graph drawing for the web console.

view.py      chooses the nodes and edges to draw, and scales their positions
layout.py    computes positions for a graph that has no coordinates
"""
