"""The robust losses inside other libraries' training loops."""
