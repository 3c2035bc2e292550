"""The help of the commands that have many flags."""

import pytest
from click.testing import CliRunner

from cascade_env.cli import main


@pytest.mark.parametrize(("name", "first"), [("train", "--out"), ("arena", "--benchmark")])
def test_it_leads_with_a_few_flags_and_gives_every_other_a_topic(name, first):
    text = CliRunner().invoke(main, [name, "--help"]).stdout
    opening = text.split("To start with:\n")[1].split("\n\n")[0]
    assert opening.split()[0] == first and opening.count("\n  --") < 7
    assert text.split("Other options:")[1].split()[:2] == ["-h,", "--help"]
