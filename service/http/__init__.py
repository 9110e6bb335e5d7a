"""What all routes share.

access.py              authentication, scopes and the rate limit
keys.py                the stored API keys
origins.py             the checks of Host and Origin while there are no keys
middleware.py          request ids, the access log and latency metrics
bodies.py              receives a body under the limits, and parses it with the next four
json_text.py           the encoding of JSON
scanning.py            limits on the depth and the parsed size of JSON
parsing.py             parses JSON in pieces, so that other requests do not stall
readings.py            parses a prediction's `x` straight into an array
uploads.py             multipart forms
fields.py              the schema of each request body
query.py               checks and parses a query string
rendering.py           writes JSON in pieces
garbage_collection.py  postpones full collections during a large request
problems.py            errors as RFC 9457 problem documents
paging.py              cursor pagination
openapi.py             completes the OpenAPI document
"""
