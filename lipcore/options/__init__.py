"""What users may ask for. Each option is declared once. The API schema, the client and the docs derive from that."""
