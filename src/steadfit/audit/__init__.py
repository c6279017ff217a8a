"""What is wrong with the data, as columns of labels.csv."""
