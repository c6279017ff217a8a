"""Checking labels, on a page or in a spreadsheet."""
