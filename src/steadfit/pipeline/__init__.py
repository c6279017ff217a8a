"""Choosing representation, model, method and settings from the data, and fitting them."""
