"""Each seat's chance to win, and from it a game's luck and a seat's mistakes. Pure."""

VERSION = 3  # goes up with any change to a released figure: weights, features or the sum of luck
