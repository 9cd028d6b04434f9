{{- /* Renders nothing. It stops an install that could not work, and says why. */}}
{{- /* `helm template` sees no cluster, and an installer with no cluster rights may not look. */}}
{{- if and .Values.render.clusterScoped .Values.render.namespaced (lookup "v1" "Namespace" "" "kube-system") }}
{{- $named := dict "hierarchy.roots" .Values.hierarchy.roots "scope.namespaces" .Values.scope.namespaces "scope.operatorNamespaces" .Values.scope.operatorNamespaces }}
{{- range $setting, $names := $named }}
{{- range $names }}
{{- if not (lookup "v1" "Namespace" "" .) }}
{{- fail (printf "%s names %q, which does not exist; run: kubectl create namespace %s" $setting . .) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
