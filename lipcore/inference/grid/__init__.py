"""Predictions and contingency analysis with a `power_flow` model.

    input → `GridInput` → `GridPrediction` → `Prediction`
                        → `Screening` → `ContingencyResult`

readings.py       completes the readings from the model's case, and refuses another grid
tables.py         reads a table of readings, which may leave out columns and buses
source.py         what the library takes as an input
stored_input.py   an input as JSON, for a job
limits.py         the case's voltage limits and ratings, with those that a request replaces
outages.py        warnings for outages that do not mean what they seem to
request.py        the checked fields of a request
results.py        what a prediction has for a grid: its branches, and the physical proof
band.py           the statistical allowance for the model's own error
reactive.py       the warning about generators' reactive limits, by estimate
predict.py        one topology: the model's answer, and the proof about the AC solution
rows.py           one contingency: its status and its violations, by proof or by estimate
contingencies.py  many contingencies, in parts that can run anywhere, and their ranking
"""
