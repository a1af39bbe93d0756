"""The table of cases that the Node package must pass too."""

import json
from pathlib import Path

import pytest

TABLE = json.loads((Path(__file__).parents[2] / "cases.json").read_text())


def every(section):
    return pytest.mark.parametrize("case", TABLE[section], ids=lambda case: case["about"])
