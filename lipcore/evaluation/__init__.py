"""Back-tests: several models and the simple baselines, scored on the same labels.

request.py     checks a request, and plans it
plan.py        the plan: what will be scored, by whom
power_flow.py  the plan for `power_flow` models, whose labels are in grid_labels.py
labels.py      the labels, and the windows that every model can answer
own_graph.py   the edges for data that has none
period.py      `start` and `end`
contenders.py  a model as a source of answers for those labels
baselines.py   the simple alternatives, likewise
scores.py      running sums of the errors, the band's coverage, the alarms and the verdicts
series.py      the predictions that are kept for a chart
run.py         `evaluate`
promotion.py   whether a new model can take the place of another, and whether it should
outage_scores.py  the errors by which that is decided for `power_flow` models
"""
