# An example rule for Prometheus. Name this file under `rule_files` in prometheus.yml.
groups:
  - name: jointfit
    rules:
      - alert: JointfitColumnDrifted
        # Every API process reports the same value.
        expr: max by (model, name, task, column) (jointfit_column_drift) > 0.2
        for: 30m
        annotations:
          summary: The column {{ $labels.column }} of the model {{ $labels.name }} has drifted.
          description: "See: jointfit monitor {{ $labels.model }}"
