"""Sacred observers: the MongoDB recorder and the terminal display."""
