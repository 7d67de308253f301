"""Two-player games, their scripted players, and the ways of playing them."""
