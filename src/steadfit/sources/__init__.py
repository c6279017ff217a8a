"""What says something about the true classes. Each is a `label_model.inference.Source`."""
