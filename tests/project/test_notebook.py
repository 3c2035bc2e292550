"""The notebook runs, and shows what it promises."""

import pytest

from places import ROOT


@pytest.mark.slow
def test_the_notebook_shows_a_curve_a_table_and_a_replay(tmp_path):
    pytest.importorskip("sb3_contrib")
    nbformat, nbclient = map(pytest.importorskip, ("nbformat", "nbclient"))
    notebook = nbformat.read(ROOT / "examples/quickstart.ipynb", 4)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=1200)
    outputs = [one for cell in notebook.cells for one in cell.get("outputs", ())]
    curve, table, replay = (one["data"] for one in outputs if one.output_type == "execute_result")
    assert curve["image/png"].startswith("iVBOR")
    assert all(word in table["text/html"] for word in ("<table", "mine", "ppo-v1"))
    assert "<iframe srcdoc" in replay["text/html"] and "&lt;script" in replay["text/html"]
