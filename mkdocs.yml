# The manual as a site. `make docs` builds it with Zensical, from a copy of the pages in the repository's own layout,
# so that one relative link works both here and on a git host.
site_name: steadfit
site_description: Train on noisy labels, and find the labels that are wrong
docs_dir: build/pages
site_dir: build/site
use_directory_urls: false

theme:
  font: false  # nothing comes from another host
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

extra_css: [docs/site.css]

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            allow_inspection: false  # read the source, and import nothing
            docstring_section_style: list
            docstring_style: numpy
            filters: ["!^_"]
            heading_level: 2
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: README.md
  - Contents and glossary: docs/index.md
  - Tutorial: docs/tutorial.md
  - Guides:
      - Tables: docs/tables.md
      - Images: docs/images.md
      - Text: docs/text.md
      - Several tags per row: docs/tags.md
      - Numbers as labels: docs/numbers.md
      - Sites, vendors and class names: docs/sources.md
      - Several annotators: docs/votes.md
      - Labelling tools: docs/tools.md
      - The verdict and the report: docs/findings.md
      - Checking labels: docs/review.md
      - Checking labels from Python: docs/notebook.md
      - Adding data week after week: docs/weekly.md
      - Serving a model: docs/serving.md
      - Large data and GPUs: docs/scale.md
      - Your own PyTorch code: docs/pytorch.md
      - Running experiments: docs/research.md
  - Explanation:
      - How it works: docs/how-it-works.md
      - The formulas: docs/formulas.md
      - Training methods: docs/methods.md
      - Results: docs/results.md
      - Architecture: docs/architecture.md
  - Reference:
      - Commands, settings and files: docs/reference.md
      - Data formats: docs/data.md
      - "API: estimators": docs/api.md
      - "API: PyTorch and research": docs/api-pytorch.md
      - Benchmarks: benchmarks/README.md
      - Upgrading: CHANGELOG.md
