apiVersion: 1
providers:
  - name: priorflow
    type: file
    options:
      path: /etc/grafana/dashboards
