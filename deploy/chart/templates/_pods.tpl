{{/* The values under `apps`, with one app's overrides in their place, as JSON. Takes (list $ APP). */}}
{{- define "coppice.appSettings" -}}
{{- $apps := (index . 0).Values.apps }}
{{- $settings := omit $apps "overrides" }}
{{- range $key, $value := get $apps.overrides (index . 1) | default dict }}
{{- $_ := set $settings $key $value }}
{{- end }}
{{- toJson $settings }}
{{- end }}

{{/* A pod's metadata. Takes (list $ COMPONENT SETTINGS). */}}
{{- define "coppice.podMetadata" -}}
{{- $component := index . 1 }}
{{- $settings := index . 2 }}
{{- $labels := print (include "coppice.labels" (index . 0)) "\n" (include "coppice.selector" $component) | fromYaml }}
{{- range $key, $value := $settings.podLabels }}
{{- if hasKey $labels $key }}
{{- fail (printf "podLabels of %s has %s, which the chart sets itself; remove it" $component $key) }}
{{- end }}
{{- $_ := set $labels $key $value }}
{{- end -}}
labels:
  {{- toYaml $labels | nindent 2 }}
{{- with $settings.podAnnotations }}
annotations: {{ toJson . }}
{{- end }}
{{- end }}

{{/* What every pod's spec has. Takes (list $ SETTINGS VOLUMES). */}}
{{- define "coppice.pod" -}}
{{- $ := index . 0 }}
{{- $settings := index . 1 }}
{{- $context := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- with $settings.runAsUser }}
{{- $_ := merge $context (dict "runAsUser" (int64 .) "runAsGroup" (int64 .)) }}
{{- end }}
{{- range $key, $value := $settings.podSecurityContext }}
{{- $_ := set $context $key $value }}
{{- end }}
{{- $volumes := concat (index . 2) ($settings.extraVolumes | default list) }}
{{- with include "coppice.extraCAs" $settings }}
{{- $volumes = append $volumes (dict "name" "extra-cas" "projected" (dict "sources" (list (fromJson .)))) }}
{{- end -}}
enableServiceLinks: false
securityContext: {{ toJson $context }}
{{- with $.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- range $key, $value := set (pick $settings "nodeSelector" "affinity" "tolerations" "priorityClassName") "volumes" $volumes }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{/* The source of a projected volume with the `extraCAs`, as JSON, or nothing. Takes SETTINGS. */}}
{{- define "coppice.extraCAs" -}}
{{- $source := .extraCAs | default dict }}
{{- if and $source.configMap $source.secret }}
{{- fail "extraCAs names both a configMap and a secret; name one" }}
{{- end }}
{{- $items := list (dict "key" ($source.key | default "ca.crt") "path" "ca.crt") }}
{{- range $kind, $name := pick $source "configMap" "secret" }}
{{- if $name }}{{ dict $kind (dict "name" $name "items" $items) | toJson }}{{ end }}
{{- end }}
{{- end }}

{{/* The image of Coppice's own containers. */}}
{{- define "coppice.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* What every container has. By default it meets the restricted level. Takes (list SETTINGS ENV MOUNTS). */}}
{{- define "coppice.container" -}}
{{- $settings := index . 0 }}
{{- $env := index . 1 }}
{{- $mounts := concat (index . 2) ($settings.extraVolumeMounts | default list) }}
{{- if include "coppice.extraCAs" $settings }}
{{- $env = append $env (dict "name" "NODE_EXTRA_CA_CERTS" "value" "/etc/coppice/extra-cas/ca.crt") }}
{{- $mounts = append $mounts (dict "name" "extra-cas" "mountPath" "/etc/coppice/extra-cas" "readOnly" true) }}
{{- end }}
{{- range $extra := $settings.extraEnv }}
{{- range $env }}
{{- if eq .name $extra.name }}
{{- fail (printf "extraEnv has %s, which the chart or an earlier entry sets already; remove it" .name) }}
{{- end }}
{{- end }}
{{- $env = append $env $extra }}
{{- end }}
{{- $context := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
{{- range $key, $value := $settings.securityContext }}
{{- $_ := set $context $key $value }}
{{- end -}}
terminationMessagePolicy: FallbackToLogsOnError
securityContext: {{ toJson $context }}
{{- range $key, $value := dict "env" $env "volumeMounts" $mounts "resources" $settings.resources }}
{{- if $value }}
{{ $key }}:
  {{- toYaml $value | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
