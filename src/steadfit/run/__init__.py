"""The RUN folder: its format, and what is read from it and added to it."""
