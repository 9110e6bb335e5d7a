"""Predictions in the API's process, for both the REST and the KServe routes.

predict.py     `answer_prediction`, the one path from a body to a response
inputs.py      finds the graph and the readings that a request means, and matches them to the model
files.py       turns the files of a multipart form into the fields of a request
warming.py     builds a newly promoted model's tables before its callers come
grid.py        the same two steps for a `power_flow` model
prepared.py    the cache of prepared requests, and the batching of those that arrive together
flattening.py  the result as flat arrays, for npz and KServe
"""
