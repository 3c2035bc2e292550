"""TensorBoard as an output of SB3's logger, for a run that can be resumed."""

from contextlib import suppress
from pathlib import Path

from stable_baselines3.common.logger import TensorBoardOutputFormat
from torch.utils.tensorboard import SummaryWriter


class Board(TensorBoardOutputFormat):
    def __init__(self, folder: Path, saved_steps: int) -> None:
        # Points logged after the last save are about to be made again.
        self.writer = SummaryWriter(str(folder), purge_step=saved_steps + 1)
        self._is_closed = False

    def close(self) -> None:
        with suppress(OSError):  # a full disk has been reported already, or costs only log points
            super().close()
