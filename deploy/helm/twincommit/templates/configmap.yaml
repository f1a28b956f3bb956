{{- range $name, $pipeline := include "twincommit.pipelines" . | fromJson }}
{{- $this := dict "root" $ "name" $name "pipeline" $pipeline }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "twincommit.metadata" $this | nindent 2 }}
data:
  twincommit.yaml: |
    {{- include "twincommit.config" $this | nindent 4 }}
{{- end }}
