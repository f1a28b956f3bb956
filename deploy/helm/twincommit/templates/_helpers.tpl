{{/* The pipelines by name, each laid over the defaults, as JSON. */}}
{{- define "twincommit.pipelines" -}}
{{- $all := dict }}
{{- range $name, $own := .Values.pipelines }}
{{- $_ := set $all $name (mergeOverwrite (deepCopy $.Values.defaults) (deepCopy $own)) }}
{{- end }}
{{- toJson $all }}
{{- end }}

{{/* The rest take a dict of `root` and a pipeline's `name`. */}}
{{- define "twincommit.name" -}}
{{- $name := printf "%s-%s" .root.Release.Name .name }}
{{- if gt (len $name) 63 }}
{{- fail (printf "%s is longer than 63 characters. Shorten the name of the release or of the pipeline." $name) }}
{{- end }}
{{- $name }}
{{- end }}

{{- define "twincommit.selector" -}}
app.kubernetes.io/name: twincommit
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .name | quote }}
{{- end }}

{{- define "twincommit.metadata" -}}
name: {{ include "twincommit.name" . }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "twincommit.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
  helm.sh/chart: {{ .root.Chart.Name }}-{{ .root.Chart.Version }}
{{- end }}

{{/* The configuration file. It needs `pipeline` too. */}}
{{- define "twincommit.config" -}}
{{- $address := printf "%s:%d" .root.Values.metrics.host (int .root.Values.metrics.port) }}
{{- $ours := dict "pipeline" .name "spill_dir" "/var/lib/twincommit" "metrics_addr" $address }}
{{- toYaml (merge $ours .pipeline.config) }}
{{- end }}
