{{/* A Kubernetes quantity or a Valkey size, in bytes. Empty for a rare spelling, such as 1e9. */}}
{{- define "coppice.bytes" -}}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "kb" 1024 "mb" 1048576 "gb" 1073741824 }}
{{- $text := kindIs "string" . | ternary . (toString (int64 .)) }}
{{- $number := regexFind "^[0-9.]+" $text }}
{{- with get $units (trimPrefix $number $text) }}{{ mulf $number . | int64 }}{{ end }}
{{- end }}

{{/* The volumes of Valkey's pod. Its own container does not mount `account`, and so has no token. */}}
{{- define "coppice.valkey.volumes" -}}
- name: config
  emptyDir: {medium: Memory, sizeLimit: 16Mi}
- name: account
  projected:
    sources:
      - serviceAccountToken: {path: token}
      - configMap:
          name: kube-root-ca.crt
          items: [{key: ca.crt, path: ca.crt}]
      - downwardAPI:
          items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]
{{- end }}
