{{- if and .Values.config .Values.secrets.config }}
{{- fail "set `config` or `secrets.config`, not both" }}
{{- end }}
{{- if not .Values.secrets.config }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "hedgerow.metadata" . | nindent 2 }}
data:
  hedgerow.toml: {{ .Values.config | toJson }}
{{- end }}
