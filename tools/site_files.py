"""A MkDocs hook: the site has the repository's layout, so that the same links work in both."""

from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
PATTERNS = (
    "README.md",
    "CHANGELOG.md",
    "CITATION.cff",
    "checkpoints/README.md",
    "docs/**/*.*",
    "benchmarks/**/*.json",
    "examples/*.py",
    "training/*.py",
    "training/*/*.toml",
)


def on_files(files: Files, config: Any) -> Files:
    themes = [file for file in files if file.src_dir != config.docs_dir]
    paths = sorted(path.relative_to(ROOT) for pattern in PATTERNS for path in ROOT.glob(pattern))
    places = str(ROOT), config.site_dir, config.use_directory_urls
    return Files([*themes, *(File(path.as_posix(), *places) for path in paths)])
