"""Out-of-distribution detection: whether an input is unlike a model's training data ("unfamiliar"), and why.

A model stores an `InputProfile`. An input is first screened in one pass, and examined in detail only if it fails. A few
outlier nodes in an otherwise ordinary input are reported as such; the messages call them odd.

fitting.py           fits the profile to a data set
assessment.py        tests a prediction's input, and writes the warnings
detection.py         chooses between the two detectors
feature_detector.py  for any graph: each feature's range, mean and magnitude
node_detector.py     for a fixed set of nodes: each node's range, and a Mahalanobis distance
finding.py           the result for one input, and the thresholds that the detectors share
causes.py            guesses the cause, such as a wrong unit or swapped columns
readings.py          a graph's features in the layout that the detectors take
"""

from lipcore.familiarity.fitting import with_input_profile

__all__ = ["with_input_profile"]
