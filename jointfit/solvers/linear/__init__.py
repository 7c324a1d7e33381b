"""Classical linear learners: ridge regression, the SVM and discriminant analysis."""
