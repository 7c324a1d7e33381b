"""What a fit leaves behind: the parts that score rows, and the spaces that tasks share."""
