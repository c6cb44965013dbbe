"""The table of cases, filled."""

import cases_layers
import cases_movement
import cases_pointwise
import cases_sequences
from cases import CASES

__all__ = ["CASES", "cases_layers", "cases_movement", "cases_pointwise", "cases_sequences"]
