"""The scripts that train the weights in arena/engine/weights/. They are not installed."""
