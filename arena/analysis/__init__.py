"""Each seat's chance to win, and from it a game's luck and a seat's mistakes. Pure."""
