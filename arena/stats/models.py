"""The names of the rating models. They stand apart, since NumPy is slow to import."""

from typing import Literal

# Published folders name theirs, so a model's figures may never change: add another instead.
RatingModel = Literal["variant-mean", "pooled"]
FIRST_MODEL: RatingModel = "variant-mean"
LATEST_MODEL: RatingModel = "pooled"
