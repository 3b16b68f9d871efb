{{/* It always contains "hedgerow": Prometheus names the job after the Service, and an alert looks for that word. */}}
{{- define "hedgerow.name" -}}
{{- if contains "hedgerow" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-hedgerow{{ end }}
{{- end }}

{{- define "hedgerow.selector" -}}
app.kubernetes.io/name: hedgerow
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "hedgerow.metadata" -}}
name: {{ include "hedgerow.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "hedgerow.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* KEDA's operator runs in another namespace, where a Service's bare name means nothing. */}}
{{- define "hedgerow.kafkaForKeda" -}}
{{- $brokers := list }}
{{- range splitList "," (.Values.keda.kafka | default .Values.kafka | nospace) }}
{{- $address := regexReplaceAll "^\\w+://" . "" }}
{{- $qualified := printf "${1}.%s.svc${2}" $.Release.Namespace }}
{{- $brokers = append $brokers (regexReplaceAll "^([\\w-]+)(:\\d+)?$" $address $qualified) }}
{{- end }}
{{- join "," $brokers }}
{{- end }}

{{/* Labels, annotations and the like must be strings, though `--set` and YAML make true a boolean and 2 a number. */}}
{{- define "hedgerow.strings" -}}
{{- $strings := dict }}
{{- range $key, $value := . }}
{{- if not (kindIs "invalid" $value) }}
{{- $_ := set $strings $key (ternary $value (toJson $value) (kindIs "string" $value)) }}
{{- end }}
{{- end }}
{{- if $strings }}{{ toYaml $strings }}{{ end }}
{{- end }}
