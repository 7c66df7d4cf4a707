site_name: sparsuit
theme: readthedocs
nav:
  - index.md
  - Guides:
      - coding.md
      - learning.md
      - recovery.md
      - images.md
      - selection.md
      - clustering.md
      - structures.md
      - diagnostics.md
      - hardware.md
      - commands.md
      - files.md
      - migrating.md
  - Background:
      - how-it-works.md
      - benchmarks.md
      - accuracy.md
      - papers.md
  - Reference:
      - api.md
      - contributing.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            show_root_heading: true
            show_source: false
            inherited_members: true
            heading_level: 3
exclude_docs: "*.py"
