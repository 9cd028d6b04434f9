{{/*
The entries of the MutatingWebhookConfiguration for a SelfNamespaceReview. The first lets none be
stored. The second answers, and must fail open, since a failed call's error would show its path.
*/}}
{{- define "coppice.hierarchy.reviewWebhook" -}}
{{ include "coppice.hierarchy.webhook" (list . "reviews") }}
  failurePolicy: Fail
  {{- include "coppice.hierarchy.reviewRules" . }}
{{ include "coppice.hierarchy.webhook" (list . "answers" (include "coppice.hierarchy.webhookKey" (list . "MutatingWebhookConfiguration" "answers"))) }}
  failurePolicy: Ignore
  {{- include "coppice.hierarchy.reviewRules" . }}
{{- end }}

{{- define "coppice.hierarchy.reviewRules" }}
  timeoutSeconds: 10
  rules:
    - apiGroups: [coppice.dev]
      apiVersions: [v1alpha1]
      operations: [CREATE]
      resources: [selfnamespacereviews]
      scope: Cluster
{{- end }}

{{- if include "coppice.hierarchy.clusterScoped" . }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: selfnamespacereviews.coppice.dev
  labels:
    {{- include "coppice.labels" . | nindent 4 }}
  annotations:
    {{- include "coppice.keep" . | nindent 4 }}
spec:
  group: coppice.dev
  scope: Cluster
  names: {kind: SelfNamespaceReview, plural: selfnamespacereviews}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: Create it as a dry run, and its status lists your own namespaces in the trees.
          type: object
          properties:
            # The webhook lets none be stored. Should it be removed, there is room for only one.
            metadata:
              type: object
              properties:
                name: {type: string, enum: [self]}
            spec:
              type: object
              properties:
                knownDigest:
                  description: The digest of an earlier answer. While that still holds, the namespaces are left out.
                  type: string
                  maxLength: 64
            status:
              type: object
              properties:
                digest: {type: string}
                namespaces:
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string}
                      parent: {type: string, description: Left out unless the parent is yours too.}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: coppice-namespace-review
  labels:
    {{- include "coppice.labels" . | nindent 4 }}
rules:
  - apiGroups: [coppice.dev]
    resources: [selfnamespacereviews]
    verbs: [create]
{{- /* `helm upgrade --reuse-values` leaves out a default that the installed chart lacked. */}}
{{- $groups := .Values.hierarchy.namespaceReviewGroups }}
{{- with kindIs "slice" $groups | ternary $groups (list "system:authenticated") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: coppice-namespace-review
  labels:
    {{- include "coppice.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: coppice-namespace-review}
subjects:
  {{- range . }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }}}
  {{- end }}
{{- end }}
{{- end }}
