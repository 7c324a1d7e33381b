"""Results as a notebook shows them: data frames, tables, plots and a progress bar.

They are shown from their JSON, as the HTTP API documents it, so that the result types can import
this package. pandas, matplotlib and Rich are imported only once something is shown.
"""
