{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "hedgerow.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "hedgerow.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  {{- /* A rule with an empty `from` would admit everyone, so with no peers there is no rule. */}}
  {{- with .Values.networkPolicy.from }}
  ingress:
    - from: {{ toJson . }}
      ports:
        - {port: http, protocol: TCP}
  {{- end }}
{{- end }}
