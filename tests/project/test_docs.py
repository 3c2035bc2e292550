"""Every page's Python examples run, and its relative links lead somewhere."""

import importlib
import re
import runpy
import subprocess
import sys
from urllib.parse import unquote, urlsplit

import pytest

import cascade_env
from places import ROOT

PAGES = ["README.md", "CHANGELOG.md", "checkpoints/README.md"]
PAGES += sorted(page.relative_to(ROOT).as_posix() for page in (ROOT / "docs").rglob("*.md"))
PUBLIC = ["cascade_env", "cascade_training"]
PUBLIC += [
    f"cascade_env.{name}"
    for name in ("arena", "exact", "integrations", "policies", "search", "jax", "text")
]
OPTIONAL = (
    "torch|stable_baselines3|sb3_contrib|tensorboard|filelock|tomli_w|matplotlib|PIL|pygame"
    "|moviepy|pyspiel|open_spiel|torchrl|tensordict|tianshou|onnx|onnxruntime|jax|optax|supersuit"
)
MISSING_LIBRARY = re.compile(
    rf"^(ModuleNotFoundError: No module named '({OPTIONAL})[\w.]*'"
    r"|[\w.]*(MissingExtraError|DependencyNotInstalled): .*)$",
    re.MULTILINE,
)
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(([^)\s]+)[^)]*\)|\b(?:src|href)=\"([^\"]+)\"")


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def script_of(text):
    """A page's Python blocks as one script, each line under its number on the page."""
    lines = [""] * (text.count("\n") + 1)
    for block in FENCE.finditer(text):
        if block[2] == "python":
            first = text.count("\n", 0, block.start(3))
            for number, line in enumerate(block[3].splitlines(), first):
                lines[number] = line.removeprefix(block[1])
    return "\n".join(lines)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", read(path)), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in headings}


def broken_links(path):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", read(path)))
    for link in (markdown or html for markdown, html in LINK.findall(prose)):
        url = urlsplit(link)
        target = path.parent / unquote(url.path) if url.path else path
        if not url.scheme and (
            not target.exists()
            or (url.fragment and target.suffix == ".md" and url.fragment not in anchors(target))
        ):
            yield link


@pytest.mark.parametrize(
    "page", [page for page in PAGES if (ROOT / page).exists() and "```python" in read(page)]
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    script, folder = tmp_path / "page.py", tmp_path / "empty"
    script.write_text(script_of(read(page)), encoding="utf-8")
    assert script.read_text(encoding="utf-8").strip()
    folder.mkdir()
    if "cascade_training" in read(page) and page != "README.md":  # torch loads slowly, so share it
        pytest.importorskip("sb3_contrib")
        monkeypatch.chdir(folder)
        runpy.run_path(str(script), run_name="__main__")
        return
    command = [sys.executable, "-X", "utf8", script]
    run = subprocess.run(command, cwd=folder, input="", capture_output=True, encoding="utf-8")
    if run.returncode and (missing := MISSING_LIBRARY.search(run.stderr)):
        pytest.skip(f"{page} uses an optional library. {missing[0]}")
    assert run.returncode == 0, f"Line numbers are those of {page}.\n{run.stderr}"


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    assert list(broken_links(ROOT / page)) == []


def test_the_checks_find_what_they_look_for(tmp_path):
    text = (
        "# The `top`\n[a](#the-top) [b](#gone) ![c](gone.png) [d](https://example.org) `[e](f)`\n"
        "```sh\n[g](h)\n```\n- item\n  ```python\n  x = 1\n  ```\n"
    )
    (tmp_path / "page.md").write_text(text)
    assert list(broken_links(tmp_path / "page.md")) == ["#gone", "gone.png"]
    assert script_of(text) == "\n" * 7 + "x = 1\n\n"


@pytest.mark.parametrize("package", PUBLIC)
def test_the_reference_lists_every_exported_class_and_function(package):
    reference = read("docs/api.md")
    listed = set(re.findall(r"`cascade_[\w.]*\.(\w+)`", reference))
    if package.endswith("jax"):
        pytest.importorskip("jax.numpy", reason="needs the jax extra")
    exported = set(importlib.import_module(package).__all__)
    assert exported - listed <= {"arena", "search", "text", "PolicySpec", "PROMPT_VERSION"}


def test_the_citation_names_this_version():
    assert f"\nversion: {cascade_env.__version__}\n" in read("CITATION.cff")


def named(path):
    module, _, name = path.rpartition(".")
    try:
        return getattr(importlib.import_module(module), name)
    except ImportError as error:
        if not MISSING_LIBRARY.match(f"{type(error).__name__}: {error}"):
            raise
        pytest.skip(str(error))


def test_each_name_has_a_short_path_and_the_longer_ones_of_earlier_references_still_work():
    paths = re.findall(r"^- `([\w.]+)`", read("docs/api.md"), re.MULTILINE)
    assert all(path.count(".") <= 1 + path.startswith("cascade_env.") for path in paths)
    listed = set(map(named, paths))
    for path in read("tests/fixtures/documented-paths.txt").split():
        assert named(path) in listed, path


def test_the_four_pages_of_the_main_job_stay_short():
    pages = "README.md", "docs/tutorial.md", "docs/essentials.md", "docs/self-play.md"
    assert sum(len(read(page).split()) for page in pages) <= 3500
