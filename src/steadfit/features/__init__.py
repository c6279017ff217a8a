"""From examples to a model's inputs. Each is fitted on the training data, and then only transforms."""
