{{/*
Not empty in an upgrade that finds the CRD of budgets with no owner, as HNC leaves it. Once the CRD is
part of the release it must stay so, whatever its marks, or Helm would delete it.
*/}}
{{- define "coppice.hierarchy.hasForeignBudgetCrd" -}}
{{- if and .Release.IsUpgrade .Values.render.namespaced (include "coppice.hierarchy.clusterScoped" .) }}
{{- with lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "hierarchicalresourcequotas.hnc.x-k8s.io" }}
{{- $isMarked := eq (dig "annotations" "meta.helm.sh/release-name" "" .metadata) $.Release.Name }}
{{- $hadBudgets := lookup "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "" "coppice-budgets" }}
{{- $isLeftToWatcher := lookup "v1" "ConfigMap" $.Release.Namespace "coppice-budget-crd" }}
{{- if and (not $isMarked) (or (not $hadBudgets) $isLeftToWatcher) }}true{{ end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "coppice.hierarchy.budgetCrd" -}}
{{ include "coppice.hierarchy.crd" (list . "hierarchicalresourcequotas") }}
spec:
  group: hnc.x-k8s.io
  scope: Namespaced
  names:
    kind: HierarchicalResourceQuota
    listKind: HierarchicalResourceQuotaList
    plural: hierarchicalresourcequotas
    singular: hierarchicalresourcequota
    shortNames: [hrq]
  versions:
    - name: v1alpha2
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Request, type: string, jsonPath: .status.requestsSummary}
        - {name: Limit, type: string, jsonPath: .status.limitsSummary}
      schema:
        openAPIV3Schema:
          description: A budget. It limits the sum over its namespace and all below it.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                hard:
                  description: The limits, as in a ResourceQuota.
                  type: object
                  # No type takes both 0.5 and 500m, so the webhook checks these.
                  additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                scopeSelector:
                  description: Narrows the budget to some objects, as in a ResourceQuota.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        required: [scopeName, operator]
                        properties:
                          scopeName: {type: string}
                          operator: {type: string}
                          values:
                            type: array
                            items: {type: string}
            status:
              type: object
              properties:
                hard:
                  description: The limits, as they are in the spec.
                  type: object
                  additionalProperties: {x-kubernetes-int-or-string: true}
                used:
                  description: The sum over the namespace and all below it.
                  type: object
                  additionalProperties: {x-kubernetes-int-or-string: true}
                requestsSummary:
                  description: The use and the limit of each key that does not start with "limits.".
                  type: string
                limitsSummary:
                  description: The use and the limit of each key that starts with "limits.".
                  type: string
{{- end }}

{{- if include "coppice.hierarchy.hasForeignBudgetCrd" . }}
{{- $crd := include "coppice.hierarchy.budgetCrd" . | fromYaml }}
{{- $_ := set $crd.metadata.annotations "meta.helm.sh/release-name" .Release.Name }}
{{- $_ = set $crd.metadata.annotations "meta.helm.sh/release-namespace" .Release.Namespace }}
# Helm would refuse to upgrade over a CRD that it does not own. So the watcher applies this one as it
# starts, with Helm's marks, and from the next upgrade on it is part of the release.
apiVersion: v1
kind: ConfigMap
metadata:
  name: coppice-budget-crd
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "coppice.labels" . | nindent 4 }}
data:
  crd.json: {{ toJson $crd | quote }}
{{- else if include "coppice.hierarchy.clusterScoped" . }}
{{ include "coppice.hierarchy.budgetCrd" . }}
{{- end }}
