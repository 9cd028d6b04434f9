{{- if .Values.render.namespaced }}
# The scope controller names each OperatorScope here before it grants anything, so that it finds the
# scope again after its namespace has been removed from scope.operatorNamespaces.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "coppice.metadata" (list $ "scope-inventory") | nindent 2 }}
  {{- /* The upgrade that creates the inventory may itself shorten that list, and restart Valkey. */}}
  {{- if not (lookup "v1" "ConfigMap" .Release.Namespace "coppice-scope-inventory") }}
  {{- $settings := lookup "v1" "ConfigMap" .Release.Namespace "coppice-scope" | dig "data" "settings.json" "{}" | fromJson }}
  {{- with $settings.operatorNamespaces }}
  annotations:
    coppice.dev/listed-before: {{ join "," . | quote }}
  {{- end }}
  {{- end }}
{{- end }}
