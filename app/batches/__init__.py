"""Batch jobs: predictions or explanations for large files, in steps that workers share."""
