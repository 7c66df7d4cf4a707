"""The one search over supports, which adds, drops and swaps blocks.

`greedy.py` takes the best move, which is StructOMP. `sampling` draws each move by its posterior weight.
"""
