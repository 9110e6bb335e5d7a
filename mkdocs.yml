# `mkdocs serve` shows the manual. There is no `nav` here, because tools/manual.py lists the pages from the folders.
site_name: lipserve
site_description: Graph neural networks trained under a Lipschitz constraint, served with certificates
dev_addr: 127.0.0.1:8001 # The service has port 8000.
strict: true
use_directory_urls: false

theme:
  name: material
  font: false # The site loads nothing from other hosts.
  features:
    - content.code.copy
    - navigation.footer
    - search.highlight

plugins:
  - search

hooks:
  - tools/manual.py

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
