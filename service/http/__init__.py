"""What all routes share: reading bodies and fields, API keys, errors and paging."""
