"""The Open Inference Protocol (KServe v2) over REST. It is translated to and from the fields of POST /predict.

request.py    parses a request's JSON header and finds its binary inputs
tensors.py    tensors in JSON and in binary
fields.py     input tensors and parameters to the fields of POST /predict
response.py   a prediction to output tensors
signature.py  a model's input and output tensors, for its metadata
answers.py    the schemas of the responses
"""
