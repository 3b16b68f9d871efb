{{- if .Values.keda.enabled }}
{{- $fewest := .Values.keda.minReplicas | default (max 1 .Values.replicas) | int }}
{{- if gt $fewest (int .Values.keda.maxReplicas) }}
{{- fail "raise `keda.maxReplicas` to `keda.minReplicas`, whose default is `replicas`" }}
{{- end }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "hedgerow.metadata" . | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ include "hedgerow.name" . }}}
  minReplicaCount: {{ $fewest }}
  maxReplicaCount: {{ .Values.keda.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      # Each change is a rebalance, whose pause adds lag of its own, so neither direction is hasty.
      behavior:
        scaleUp: {stabilizationWindowSeconds: 120}
        scaleDown: {stabilizationWindowSeconds: 900}
  triggers:
    - type: kafka
      metadata:  # With no topic, KEDA counts every topic of the group.
        bootstrapServers: {{ include "hedgerow.kafkaForKeda" . | quote }}
        consumerGroup: {{ quote .Values.name }}
        lagThreshold: {{ .Values.keda.lagPerWorker | int64 | quote }}
        offsetResetPolicy: earliest
        {{- include "hedgerow.strings" .Values.keda.metadata | nindent 8 }}
      {{- with .Values.keda.authentication }}
      authenticationRef: {name: {{ quote . }}}
      {{- end }}
{{- end }}
