"""The papers' experiments and analyses."""
