"""MkDocs hooks. The site has the repository's layout, so that the same links work in both."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[1]
PATTERNS = (
    "README.md",
    "CHANGELOG.md",
    "CITATION.cff",
    "checkpoints/README.md",
    "docs/**/*.*",
    "benchmarks/**/*.json",
    "examples/*.ipynb",
    "examples/*.py",
    "examples/*.toml",
    "training/*.py",
    "cascade_env/engine/view.py",
    "training/cascade_training/algorithms/batch.py",
    "training/cascade_training/algorithms/learner.py",
    "training/*/*.toml",
)
_NAME = re.compile(r"^- `([\w.]+)`", re.MULTILINE)


def on_files(files: Files, config: Any) -> Files:
    themes = [file for file in files if file.src_dir != config.docs_dir]
    paths = sorted(path.relative_to(ROOT) for pattern in PATTERNS for path in ROOT.glob(pattern))
    places = str(ROOT), config.site_dir, config.use_directory_urls
    return Files([*themes, *(File(path.as_posix(), *places) for path in paths)])


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    """Follow each list of names in the API reference with their docstrings."""

    def documented(names: re.Match[str]) -> str:
        return names[0] + "".join(f"\n::: {name}\n" for name in _NAME.findall(names[0]))

    is_reference = page.file.src_uri == "docs/api.md"
    return re.sub(r"(?m)(^- `.*\n?)+", documented, markdown) if is_reference else markdown
