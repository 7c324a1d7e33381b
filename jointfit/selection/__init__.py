"""Cross-validation, the choice between candidates, and the report."""
