site_name: cascade-env
site_description: The card game Cascade as a multi-agent reinforcement-learning environment
strict: true
hooks: [tools/site_files.py]
watch: [README.md, checkpoints, cascade_env, training]

theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from the network

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., training]
          options:
            extensions: [griffe_sphinx]  # the `#:` comments of attributes
            filters: ["!^_", "^__call__$"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      toc_depth: 3

nav:
  - README.md
  - The main job:
      - docs/tutorial.md
      - docs/essentials.md
      - docs/self-play.md
  - Guides:
      - docs/choosing.md
      - docs/installation.md
      - docs/evaluation.md
      - docs/studies.md
      - docs/extending.md
      - docs/integrations.md
      - docs/populations.md
      - docs/games.md
      - docs/opponent-models.md
      - docs/search.md
      - docs/small-games.md
      - docs/tournaments.md
      - docs/variants.md
      - docs/jax.md
      - docs/text.md
      - docs/watching.md
  - Reference:
      - docs/rules.md
      - docs/glossary.md
      - docs/environment.md
      - docs/training.md
      - docs/bots.md
      - checkpoints/README.md
      - docs/api.md
      - CHANGELOG.md
      - docs/contributing.md
  - Results:
      - docs/leaderboard.md
      - docs/results/agents.md
      - docs/results/bots.md
      - docs/results/populations.md
      - docs/results/search.md
      - docs/results/studies.md
      - docs/results/examples.md
      - docs/results/small-games.md
      - docs/results/coverage.md
      - docs/results/performance.md
