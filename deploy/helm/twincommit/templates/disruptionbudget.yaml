{{- range $name, $_ := .Values.pipelines }}
{{- $this := dict "root" $ "name" $name }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "twincommit.metadata" $this | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "twincommit.selector" $this | nindent 6 }}
{{- end }}
