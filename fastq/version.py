__version__ = "0.1.0"

# The layout of saved results. A new one comes with a migration from each earlier one.
FORMAT = 1

# Goes up whenever a seed's result changes, so that no store mixes two engines' agents.
STREAMS = 1
