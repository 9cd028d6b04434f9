{{- /* The admins of a namespace's ancestors can read its Secrets, and act as its accounts. */}}
{{- $suffix := ".tree.hnc.x-k8s.io/depth" }}
{{- $guarded := append .Values.scope.operatorNamespaces .Release.Namespace | uniq }}
{{- /* `helm template` sees no cluster, and an installer with no cluster rights may not look. */}}
{{- if and .Values.render.clusterScoped .Values.render.namespaced }}
{{- range $name := $guarded }}
{{- with lookup "v1" "Namespace" "" $name }}
{{- $above := dig "metadata" "annotations" "hnc.x-k8s.io/subnamespace-of" "" . }}
{{- if and (not $above) ($.Capabilities.APIVersions.Has "hnc.x-k8s.io/v1alpha2/HierarchyConfiguration") }}
{{- $above = lookup "hnc.x-k8s.io/v1alpha2" "HierarchyConfiguration" $name "hierarchy" | dig "spec" "parent" "" }}
{{- end }}
{{- range $key, $_ := .metadata.labels }}
{{- if and (hasSuffix $suffix $key) (ne $key (print $name $suffix)) }}
{{- $above = $above | default (trimSuffix $suffix $key) }}
{{- end }}
{{- end }}
{{- if $above }}
{{- $what := eq $name $.Release.Namespace | ternary "the release's namespace is" "scope.operatorNamespaces has" }}
{{- fail (printf "%s %q, which is in a tree below %q, whose admins could read its Redis password; use a namespace that has no parent" $what $name $above) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- if .Values.render.clusterScoped }}
# No Redis password is written inside a tree. In follow mode, a namespace that has one cannot be
# given a parent either; in manage mode the watcher refuses that.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: coppice-operator-namespaces
  labels:
    {{- include "coppice.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ['']
        apiVersions: ['*']
        operations: [CREATE, UPDATE]
        resources: [secrets]
        resourceNames: [coppice-operator-redis]
      {{- if eq .Values.hierarchy.mode "follow" }}
      - apiGroups: [hnc.x-k8s.io]
        apiVersions: ['*']
        operations: [CREATE, UPDATE]
        resources: [hierarchyconfigurations]
      - apiGroups: ['']
        apiVersions: ['*']
        operations: [CREATE, UPDATE]
        resources: [namespaces]
      {{- end }}
  variables:
    - name: parents
      expression: >-
        [object, oldObject].map(it, it == null ? '' : request.resource.resource == 'namespaces'
          ? it.metadata.?annotations[?'hnc.x-k8s.io/subnamespace-of'].orValue('')
          : it.?spec.?parent.orValue(''))
  validations:
    - reason: Forbidden
      message: >-
        this namespace is in a tree, whose admins could read the Redis password; remove it from
        scope.operatorNamespaces
      expression: >-
        request.resource.resource != 'secrets' ||
        (has(object.metadata.deletionTimestamp) && !has(object.data)) || (
          namespaceObject.metadata.?annotations[?'hnc.x-k8s.io/subnamespace-of'].orValue('') == '' &&
          namespaceObject.metadata.?labels.orValue({}).all(key,
            !key.endsWith('{{ $suffix }}') || key == request.namespace + '{{ $suffix }}'))
    - reason: Forbidden
      message: >-
        Coppice's namespace and those in scope.operatorNamespaces cannot have a parent, whose admins
        could read their Redis passwords
      expression: variables.parents[0] == '' || variables.parents[0] == variables.parents[1]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: coppice-operator-namespaces
  labels:
    {{- include "coppice.labels" . | nindent 4 }}
spec:
  policyName: coppice-operator-namespaces
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson $guarded }}}
{{- end }}
