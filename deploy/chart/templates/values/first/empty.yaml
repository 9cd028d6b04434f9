{{- /*
Renders nothing. Helm drops a key that is given no value, such as a list whose entries are all
commented out. This puts back the empty list, map or string, so that no template or app meets a nil.
It must run before the other templates, and Helm renders those in the deepest folder first.
*/}}
{{- define "coppice.emptyValues" -}}
hierarchy:
  roots: []
  adopt: ''
  namePattern: ''
  excludedNamespaces: []
  managedLabels: []
  managedAnnotations: []
  unpropagatedLabels: []
  unpropagatedAnnotations: []
  noPropagationLabels: []
scope: {operatorNamespaces: [], clusterRoles: [], namespaces: [], resources: []}
health: {podCIDRs: []}
webhook: {annotations: {}, certManager: {}}
apps: {overrides: {}}
redis: {existingSecret: '', tlsSecret: ''}
flowControl: {}
monitoring: {labels: {}, serviceMonitor: {}, podMonitor: {}, prometheusRule: {}, dashboard: {}}
{{- end }}

{{- range $name, $empties := include "coppice.emptyValues" . | fromYaml }}
{{- $section := get $.Values $name | default dict }}
{{- range $key, $empty := $empties }}
{{- $_ := set $section $key (get $section $key | default $empty) }}
{{- end }}
{{- $_ := set $.Values $name $section }}
{{- end }}
