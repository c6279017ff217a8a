"""Readers and writers of the user's files and objects. They know no model."""
