apiVersion: v1
kind: Service
metadata:
  {{- include "hedgerow.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "hedgerow.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 9464, targetPort: http}
