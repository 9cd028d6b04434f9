{{- if include "coppice.hierarchy.clusterScoped" . }}
{{- $watcher := include "coppice.hierarchy.watcher" . }}
# The fence: what the watcher's own token cannot do, whoever holds it. It changes only namespaces
# that are in a tree already, and creates only ones that are born in a tree.
{{ include "coppice.hierarchy.policy" (list . "coppice-fence-namespaces") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ['']
        apiVersions: ['*']
        operations: [CREATE, UPDATE, DELETE]
        resources: [namespaces, namespaces/status, namespaces/finalize]
  matchConditions:
    - name: watcher
      expression: request.userInfo.username == {{ $watcher }}
  variables:
    - name: subject
      expression: 'oldObject == null ? object : oldObject'
    {{- include "coppice.hierarchy.changes" "Labels" | nindent 4 }}
    {{- include "coppice.hierarchy.changes" "Annotations" | nindent 4 }}
  validations:
    - reason: Forbidden
      message: the watcher is fenced out of namespaces that are outside the trees
      expression: >-
        {{ include "coppice.hierarchy.isMember" (list . "variables.subject") }}
    - reason: Forbidden
      message: the watcher does not write a namespace's subresources
      expression: request.?subResource.orValue('') == ''
    - reason: Forbidden
      message: the watcher creates and deletes only subnamespaces, and never a root
      expression: >-
        request.operation == 'UPDATE' || (
          !(variables.subject.metadata.name in {{ toJson .Values.hierarchy.roots }}) &&
          'hnc.x-k8s.io/subnamespace-of' in variables.subject.metadata.?annotations.orValue({}))
    - reason: Forbidden
      message: the watcher sets only tree labels and those in hierarchy.managedLabels
      expression: >-
        request.operation == 'DELETE' || variables.changedLabels.all(key,
          key.endsWith('.tree.hnc.x-k8s.io/depth') ||
          key in ['hnc.x-k8s.io/included-namespace', 'kubernetes.io/metadata.name'] ||
          key.matches({{ include "coppice.hierarchy.pattern" .Values.hierarchy.managedLabels | toJson }}))
    - reason: Forbidden
      message: the watcher sets only the annotations in hierarchy.managedAnnotations
      expression: >-
        request.operation == 'DELETE' || variables.changedAnnotations.all(key,
          key.startsWith('hnc.x-k8s.io/')
            ? key == 'hnc.x-k8s.io/subnamespace-of' && request.operation == 'CREATE'
            : key.matches({{ include "coppice.hierarchy.pattern" .Values.hierarchy.managedAnnotations | toJson }}))
    # An owner reference is a delete by way of the garbage collector.
    - reason: Forbidden
      message: the watcher does not change a namespace's owners or finalizers
      expression: >-
        request.operation != 'UPDATE' || (
          {{ include "coppice.hierarchy.keeps" "ownerReferences" }} &&
          {{ include "coppice.hierarchy.keeps" "finalizers" }})
---
{{ include "coppice.hierarchy.policy" (list . "coppice-fence-objects") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: ['*'], apiVersions: ['*'], operations: ['*'], resources: ['*/*'], scope: Namespaced}
  matchConditions:
    - name: watcher
      expression: request.userInfo.username == {{ $watcher }}
  variables:
    - name: housekeeping
      expression: >-
        request.namespace == {{ toJson .Release.Namespace }} &&
        request.resource.resource in ['leases', 'events', 'secrets']
    # All that it may do in a namespace that has left the trees is let go of it.
    - name: lettingGo
      expression: >-
        request.operation == 'DELETE'
          ? request.resource.resource == 'rolebindings' && oldObject.metadata.name == 'coppice-hierarchy-watcher'
          : request.operation == 'UPDATE' && request.resource.group == 'hnc.x-k8s.io' &&
            object.?spec == oldObject.?spec && object.?status == oldObject.?status &&
            {{ include "coppice.hierarchy.keeps" "ownerReferences" }} &&
            {{ include "coppice.hierarchy.addsNo" "finalizers" }}
  validations:
    - reason: Forbidden
      message: the watcher is fenced out of namespaces that are outside the trees
      expression: >-
        {{ include "coppice.hierarchy.isMember" (list . "namespaceObject") }} ||
        variables.housekeeping || variables.lettingGo
    - reason: Forbidden
      message: the watcher does not use subresources or mint service-account tokens
      expression: >-
        request.?subResource.orValue('') == '' && !(
          request.resource.resource == 'secrets' && request.operation == 'CREATE' &&
          object.?type.orValue('') == 'kubernetes.io/service-account-token')
---
# A webhook sees every object that its rules match, so the watcher must not widen its own.
{{ include "coppice.hierarchy.policy" (list . "coppice-fence-webhooks") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: ['*']
        operations: [UPDATE]
        resources: [validatingwebhookconfigurations]
  matchConditions:
    - name: watcher
      expression: request.userInfo.username == {{ $watcher }}
  validations:
    - reason: Forbidden
      message: the watcher changes only caBundle, and the namespaced resources of its objects' webhook
      expression: >-
        {{ include "coppice.hierarchy.keeps" "ownerReferences" }} &&
        object.webhooks.map(it, it.name) == oldObject.webhooks.map(it, it.name) &&
        object.webhooks.all(it, oldObject.webhooks.exists(old, old.name == it.name &&
          it.clientConfig.?url == old.clientConfig.?url &&
          it.clientConfig.?service == old.clientConfig.?service &&
          it.namespaceSelector == old.namespaceSelector && it.objectSelector == old.objectSelector &&
          it.?matchConditions == old.?matchConditions && it.failurePolicy == old.failurePolicy &&
          (it.?rules == old.?rules || it.name == 'objects.hierarchy.coppice.dev' &&
            it.?rules.orValue([]).all(rule, rule.scope == 'Namespaced'))))
{{- end }}
