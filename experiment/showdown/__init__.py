"""Pokémon Showdown as a two-player game: its simulator, features, network, replays and ladder."""
