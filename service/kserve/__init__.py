"""The Open Inference Protocol (KServe v2) over REST, as another spelling of POST /predict."""
