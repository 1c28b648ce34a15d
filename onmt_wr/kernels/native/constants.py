"""Sizes that the kernels share with their callers, which must not import Numba."""

LANE_COUNT = 16  # fp32 values in a vector
PANEL_WIDTH = 4 * LANE_COUNT  # columns in a panel of a packed matrix
