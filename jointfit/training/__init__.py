"""From a data set to a model: the recipe of a fit, folds, the search and later additions."""
