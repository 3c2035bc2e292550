"""The same as `cascade train`. This is the script to hand to torchrun."""

import sys

from cascade_env.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]], prog_name="cascade")
