site_name: tilekit
site_dir: build/site
strict: true
use_directory_urls: false  # So that the site can be read from disk.
theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from another site.
hooks: [scripts/site_hooks.py]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            filters: ["!^_"]
            force_inspection: true  # Many functions and methods are attached at import.
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            heading_level: 2
            show_root_heading: true
            show_root_full_path: true
            show_source: false
            show_bases: false

nav:
  - Home: index.md
  - Using tilekit:
      - tutorial.md
      - language.md
      - python.md
      - threads.md
      - thread-types.md
      - thread-host.md
      - launching.md
      - debugging.md
      - cpu-target.md
      - numerics.md
      - performance.md
      - profiling.md
      - autotuning.md
      - ops.md
      - frameworks.md
      - caching.md
      - linking.md
      - limits.md
      - api.md
      - examples.md
      - changelog.md
  - Coming from another compiler:
      - from-cutile.md
      - from-numba.md
      - from-triton.md
  - Working on tilekit:
      - contributing.md
      - architecture.md
      - testing.md
      - glossary.md
