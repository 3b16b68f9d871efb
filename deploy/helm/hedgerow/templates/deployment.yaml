{{- if regexMatch "@|password=" .Values.redis }}
{{- fail "keep credentials out of `redis`: put HEDGEROW_REDIS_PASSWORD in the Secret that `secrets.env` names" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "hedgerow.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.keda.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    {{- if eq .Values.strategy.type "Recreate" }}
    type: Recreate
    rollingUpdate: null  # Kubernetes refuses Recreate beside the defaults that it gave an existing Deployment.
    {{- else }}
    {{- toYaml .Values.strategy | nindent 4 }}
    {{- end }}
  selector:
    matchLabels:
      {{- include "hedgerow.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "hedgerow.selector" . | nindent 8 }}
        {{- include "hedgerow.strings" .Values.podLabels | nindent 8 }}
      annotations:
        checksum/config: {{ sha256sum .Values.config | quote }}
        {{- include "hedgerow.strings" .Values.podAnnotations | nindent 8 }}
    spec:
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      automountServiceAccountToken: false  # Workers never call Kubernetes. A cloud's identity mounts its own token.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60  # To commit, flush to Redis and leave the group.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ include "hedgerow.strings" .Values.nodeSelector | fromYaml | toJson }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      containers:
        - name: worker
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run]
          env:
            - {name: HEDGEROW_NAME, value: {{ quote .Values.name }}}
            - {name: HEDGEROW_KAFKA, value: {{ quote .Values.kafka }}}
            - {name: HEDGEROW_REDIS, value: {{ quote .Values.redis }}}
            - {name: HEDGEROW_CONFIG, value: /etc/hedgerow/config/hedgerow.toml}
            {{- with .Values.secrets.lookupToken }}
            - name: HEDGEROW_LOOKUP_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: token}
            {{- end }}
          {{- with .Values.secrets.env }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          ports:
            - {name: http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/hedgerow/config, readOnly: true}
            {{- if .Values.secrets.files }}
            - {name: secrets, mountPath: /etc/hedgerow/secrets, readOnly: true}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: {{ quote .Values.scratchSize }}}
        - name: config
          {{- with .Values.secrets.config }}
          secret: {secretName: {{ quote . }}}
          {{- else }}
          configMap: {name: {{ include "hedgerow.name" . }}}
          {{- end }}
        {{- with .Values.secrets.files }}
        - name: secrets
          secret: {secretName: {{ quote . }}}
        {{- end }}
