"""What users may ask for. Each option is declared once, and the API schema, the client and the docs derive from that."""
