"""Results as a notebook shows them: data frames, tables, plots and a progress bar.

pandas, matplotlib and Rich are imported only once something is shown.
"""
