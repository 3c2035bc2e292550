"""Exact answers on small games: best responses, NashConv, and CFR.

All seats share one policy and the game looks the same from each, so everything is computed for
one seat, in sequence form: `tree` lists what a seat can know and do, and `plays` lists the ways
in which a round can go.
"""

from cascade_env.exact.cfr_solver import cfr
from cascade_env.exact.response import NashConv, nash_conv
from cascade_env.exact.tabular import TablePolicy

__all__ = ["NashConv", "TablePolicy", "cfr", "nash_conv"]
