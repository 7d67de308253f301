"""The shapes of observations and actions, which are the same in every format.

Stored policies depend on all of this, and on the simulator's version, which numbers the names.
"""

TEAM, SLOTS = 6, 4

SPECIALS = (
    {"canMegaEvo": "mega"},
    {"canZMove": "zmove", "canDynamax": "dynamax"},
    {"canUltraBurst": "ultra", "canTerastallize": "terastallize"},
)
"""For each further set of four moves: what a request offers, and the word that asks for it."""
FIRST_SWITCH, FIRST_SPECIAL = SLOTS, SLOTS + TEAM
ACTIONS = FIRST_SPECIAL + SLOTS * len(SPECIALS)

NAMES = {"species": 2048, "items": 1024, "abilities": 512, "moves": 1024}
"""The rows of each embedding. Row 0 stands for what is unknown."""
ID_SCALE = 2048
"""A feature holds a row's number over this, which is exact and does no harm to a plain network."""

POKEMON_IDS = 3 + SLOTS
"""Species, item, ability and moves. They come first."""
POKEMON_WIDTH = POKEMON_IDS + 39
MOVE_WIDTH = 1 + 15
FIELD_WIDTH = 95
FEATURES = 2 * TEAM * POKEMON_WIDTH + SLOTS * MOVE_WIDTH + FIELD_WIDTH
"""Our team, the opponent's with its active Pokémon first, the moves on offer, and the field."""
