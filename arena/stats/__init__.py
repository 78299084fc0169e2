"""The statistics: ratings, and the sequential test that compares two bots. They do no I/O.

The names of the rating models are here so that they can be imported without NumPy, which is slow.
"""

from typing import Literal

# A published folder names the rating model that made its figures, so a model's figures may never
# change: add another model instead.
RatingModel = Literal["variant-mean", "pooled"]
FIRST_MODEL: RatingModel = "variant-mean"
LATEST_MODEL: RatingModel = "pooled"
