{{- /* Renders nothing. It refuses values that would leak a secret, or fail only once the pods run. */}}

{{- /* Not empty if one of `patterns` matches all that `pattern` does. */}}
{{- define "twincommit.covers" -}}
{{- range .patterns }}
{{- $expression := . | replace "\"" "" | regexQuoteMeta | replace "\\*" ".*" | printf "^%s$" }}
{{- if regexMatch $expression (replace "\"" "" $.pattern) }}true{{ end }}
{{- end }}
{{- end }}

{{- /* What tells one copy of a source from another. */}}
{{- define "twincommit.route" -}}
{{- $place := pick .config.target "type" "url" "table" "root" "account" "container" "endpoint" "path" }}
{{- $route := toJson (list .config.source.url $place) }}
{{- range $variable, $value := merge (dict) .secrets .env }}
{{- $route = replace (printf "${%s}" $variable) (toJson $value) $route }}
{{- end }}
{{- $route }}
{{- end }}

{{- $pipelines := include "twincommit.pipelines" . | fromJson }}
{{- if not $pipelines }}
{{- fail "No pipeline is given. Put one under `pipelines`, as example.yaml does." }}
{{- end }}

{{- range $name, $pipeline := $pipelines }}
  {{- if not (and $pipeline.config.source $pipeline.config.target) }}
    {{- fail (printf "Pipeline %s needs config.source and config.target, of its own or under `defaults`." $name) }}
  {{- end }}
  {{- $source := $pipeline.config.source }}
  {{- $target := $pipeline.config.target }}
  {{- range $section := list $source $target ($target.catalog | default dict) }}
    {{- range $key, $value := pick $section "password" "hash_key" "client_secret" "account_key" "token" "credential" }}
      {{- if not (regexMatch "\\$\\{\\w+\\}$" (toString $value)) }}
        {{- fail (printf "Pipeline %s would put its %s into a ConfigMap. Write ${NAME}, and put NAME under `secrets`." $name $key) }}
      {{- end }}
    {{- end }}
    {{- $literal := regexReplaceAll "\\$\\{\\w+\\}" (toString $section.url) "" }}
    {{- if regexMatch "://[^/@:]*:[^@?]+@|password *=[^& ]|password *= +[^= ]+( |$)" $literal }}
      {{- fail (printf "Pipeline %s has a password in a url. Write `password: ${NAME}`, and put NAME under `secrets`." $name) }}
    {{- end }}
  {{- end }}
  {{- range regexFindAll "\\$\\{\\w+\\}" (toJson $pipeline.config | replace "$${" "") -1 }}
    {{- $variable := . | trimPrefix "${" | trimSuffix "}" }}
    {{- if not (or (hasKey $pipeline.secrets $variable) (hasKey $pipeline.env $variable)) }}
      {{- fail (printf "Pipeline %s uses %s, which is not set. Put %s under `secrets` or `env`." $name . $variable) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- range $name, $one := $pipelines }}
{{- range $otherName, $other := omit $pipelines $name }}
{{- if eq (include "twincommit.route" $one) (include "twincommit.route" $other) }}
  {{- $tables := $one.config.source.tables | default (list "*") }}
  {{- $excluded := concat ($one.config.source.exclude | default list) ($other.config.source.exclude | default list) }}
  {{- range $other.config.source.tables | default (list "*") }}
    {{- $isTaken := include "twincommit.covers" (dict "patterns" $tables "pattern" .) }}
    {{- if and $isTaken (not (include "twincommit.covers" (dict "patterns" $excluded "pattern" .))) }}
      {{- fail (printf "Pipelines %s and %s would both write %s. Part them with source.tables or source.exclude." $name $otherName .) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
