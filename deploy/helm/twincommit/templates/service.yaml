{{- /* Headless: each pod has its own metrics, so one address for both would mix them. */}}
{{- range $name, $_ := .Values.pipelines }}
{{- $this := dict "root" $ "name" $name }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "twincommit.metadata" $this | nindent 2 }}
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: {{ int $.Values.metrics.port | quote }}
spec:
  clusterIP: None
  selector:
    {{- include "twincommit.selector" $this | nindent 4 }}
  ports:
    - name: metrics
      port: {{ int $.Values.metrics.port }}
      targetPort: metrics
{{- end }}
