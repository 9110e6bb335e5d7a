"""Back-tests: several models and the simple baselines, scored on the same labels.

plan.py        checks a request, and finds what will be scored
labels.py      the labels, and the windows that every model can answer
own_graph.py   the edges for data that has none
period.py      `start` and `end`
contenders.py  a model as a source of answers for those labels
baselines.py   the simple alternatives, likewise
scores.py      running sums of the errors, the band's coverage, the alarms and the verdicts
series.py      the predictions that are kept for a chart
run.py         `evaluate`
promotion.py   whether a new model can take the place of another, and whether it should
"""
