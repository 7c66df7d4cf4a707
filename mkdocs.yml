site_name: sparsuit
theme: readthedocs
nav:
  - index.md
  - Gallery:
      - gallery/index.md
      - gallery/mri.md
      - gallery/deblurring.md
      - gallery/tomography.md
      - gallery/unmixing.md
      - gallery/arrival.md
      - gallery/dictionary.md
      - gallery/survival.md
      - gallery/fine-mapping.md
      - gallery/motion.md
      - gallery/hyperspectral.md
      - gallery/embeddings.md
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
  - Methods:
      - methods/pursuit.md
      - methods/search.md
      - methods/recovery.md
      - methods/images.md
      - methods/selection.md
      - methods/clustering.md
      - methods/learning.md
  - Figures:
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
