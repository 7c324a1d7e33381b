"""Files, JSON and data frames as typed columns, for training and for prediction."""
