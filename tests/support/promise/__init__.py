"""Seeded stories of an agent beside honest people, judged by the promise alone. `moves.py` has the table of moves."""
