{{- if dig "enabled" .Values.prometheusRule.rules .Values.prometheusRule }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "hedgerow.metadata" . | nindent 2 }}
    {{- include "hedgerow.strings" .Values.prometheusRule.labels | nindent 4 }}
spec:
  {{- required "add --set-file prometheusRule.rules=deploy/prometheus/hedgerow.rules.yml" .Values.prometheusRule.rules | nindent 2 }}
{{- end }}
