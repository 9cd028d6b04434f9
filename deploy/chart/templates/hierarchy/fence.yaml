{{- if include "coppice.hierarchy.clusterScoped" . }}
{{- $watcher := include "coppice.hierarchy.watcher" . }}
{{- $included := dict "matchLabels" (dict "hnc.x-k8s.io/included-namespace" "true") }}
{{- $isCopiedBinding := "request.resource.resource == 'rolebindings' && oldObject.metadata.?labels[?'hnc.x-k8s.io/inherited-from'].hasValue()" }}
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
    # The server records what a client sent in managedFields, before any webhook mutates the object.
    - name: entries
      expression: "object == null ? [] : dyn(object.metadata).?managedFields.orValue([])"
    # A write that it could not record leaves them empty or as they were, and counts as the watcher's whole.
    - name: isRecorded
      expression: >-
        request.options.?fieldManager.orValue('') == 'coppice-hierarchy-watcher' && variables.entries.size() > 0 &&
        (oldObject == null || variables.entries != dyn(oldObject.metadata).?managedFields.orValue([]))
    # The request is in its manager's entry, unless there were too many and the server merged that one.
    - name: sent
      expression: variables.entries.filter(entry, entry.?manager.orValue('') in ['coppice-hierarchy-watcher', 'ancient-changes'])
  validations:
    - reason: Forbidden
      message: the watcher is fenced out of namespaces that are outside the trees
      expression: >-
        {{ include "coppice.hierarchy.isMember" (list . "variables.subject") }}
    # Other policies find a tree's namespaces by these labels.
    - reason: Forbidden
      message: the watcher does not take a namespace out of the trees, or take away its label hnc.x-k8s.io/included-namespace
      expression: >-
        request.operation != 'UPDATE' || ({{ include "coppice.hierarchy.isMember" (list . "object") }} && (
          !('hnc.x-k8s.io/included-namespace' in variables.changedLabels) ||
          variables.newLabels[?'hnc.x-k8s.io/included-namespace'].orValue('') == 'true'))
    - reason: Forbidden
      message: the watcher does not create a namespace whose name a platform reserves
      expression: >-
        request.operation != 'CREATE' || !object.metadata.name.matches({{ include "coppice.hierarchy.reserved" . | toJson }})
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
          key.matches({{ include "coppice.hierarchy.pattern" .Values.hierarchy.managedLabels | toJson }}) ||
          {{ include "coppice.hierarchy.isFromAdmission" "Labels" }})
    - reason: Forbidden
      message: the watcher sets only the annotations in hierarchy.managedAnnotations
      expression: >-
        request.operation == 'DELETE' || variables.changedAnnotations.all(key,
          (key.startsWith('hnc.x-k8s.io/')
            ? key == 'hnc.x-k8s.io/subnamespace-of' && request.operation == 'CREATE'
            : key.matches({{ include "coppice.hierarchy.pattern" .Values.hierarchy.managedAnnotations | toJson }})) ||
          {{ include "coppice.hierarchy.isFromAdmission" "Annotations" }})
    # An owner reference is a delete by way of the garbage collector.
    - reason: Forbidden
      message: the watcher does not change a namespace's owners or finalizers
      expression: >-
        request.operation != 'UPDATE' || (
          {{ include "coppice.hierarchy.keeps" "ownerReferences" }} &&
          {{ include "coppice.hierarchy.keeps" "finalizers" }})
---
{{- $any := dict "apiVersions" (list "*") "operations" (list "*") }}
{{- $hncKinds := merge (dict "apiGroups" (list "hnc.x-k8s.io") "resources" (list "*")) $any }}
{{- $ownBinding := merge (dict "apiGroups" (list "rbac.authorization.k8s.io") "resources" (list "rolebindings") "resourceNames" (list "coppice-hierarchy-watcher")) $any }}
# The watcher can write only where these three bindings reach: what its cluster role names, the
# namespaces in which it may bind itself, and its own. The server evaluates the policy once for each
# binding that matches, so they do not overlap.
{{ include "coppice.hierarchy.binding" (list . "coppice-fence-objects-in-trees" "coppice-fence-objects") }}
  matchResources:
    namespaceSelector: {{ toJson $included }}
    excludeResourceRules: {{ toJson (list $hncKinds $ownBinding) }}
---
{{ include "coppice.hierarchy.binding" (list . "coppice-fence-objects-at-home" "coppice-fence-objects") }}
  matchResources:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
    # Its Leases would pass anyway, and a create under a budget waits for the write of one.
    excludeResourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: ['*'], operations: ['*'], resources: [leases]}
---
{{ include "coppice.hierarchy.policy" (list . "coppice-fence-objects" (dict "resourceRules" (list $hncKinds $ownBinding))) }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: ['*'], apiVersions: ['*'], operations: [CREATE, UPDATE, CONNECT], resources: ['*/*'], scope: Namespaced}
  matchConditions:
    - name: watcher
      expression: request.userInfo.username == {{ $watcher }}
  variables:
    - name: housekeeping
      expression: >-
        request.namespace == {{ toJson .Release.Namespace }} &&
        request.resource.resource in ['leases', 'events', 'secrets']
    # In a namespace that has left the trees it may only remove its finalizers, and empty a copied binding.
    - name: lettingGo
      expression: >-
        request.operation == 'UPDATE' && (request.resource.group == 'hnc.x-k8s.io'
          ? object.?spec == oldObject.?spec && object.?status == oldObject.?status
          : {{ $isCopiedBinding }} && object.?subjects.orValue([]).size() == 0) &&
        {{ include "coppice.hierarchy.keeps" "ownerReferences" }} &&
        {{ include "coppice.hierarchy.addsNo" "finalizers" }}
  validations:
    - reason: Forbidden
      message: the watcher is fenced out of namespaces that are outside the trees
      expression: >-
        variables.housekeeping ||
        {{ include "coppice.hierarchy.isMember" (list . "namespaceObject") }} || variables.lettingGo
    - reason: Forbidden
      message: the watcher binds itself only in a namespace that has the label hnc.x-k8s.io/included-namespace
      expression: >-
        request.resource.resource != 'rolebindings' ||
        namespaceObject.metadata.?labels[?'hnc.x-k8s.io/included-namespace'].orValue('') == 'true'
    - reason: Forbidden
      message: the watcher does not use subresources or mint service-account tokens
      expression: >-
        (request.?subResource.orValue('') == '' ||
          request.resource.resource == 'resourcequotas' && request.name.startsWith('hrq.hnc.x-k8s.io')) && !(
          request.resource.resource == 'secrets' && request.operation == 'CREATE' &&
          object.?type.orValue('') == 'kubernetes.io/service-account-token')
---
# This matters only while the watcher's binding outlasts a tree. It ignores failures, or nobody could
# delete what is left of a namespace that was removed by force: the selector cannot be looked up there.
{{ include "coppice.hierarchy.policy" (list . "coppice-fence-deletions" (dict "namespaceSelector" $included)) }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: ['*'], apiVersions: ['*'], operations: [DELETE], resources: ['*/*'], scope: Namespaced}
  matchConditions:
    - name: watcher
      expression: request.userInfo.username == {{ $watcher }}
  validations:
    - reason: Forbidden
      message: the watcher is fenced out of namespaces that are outside the trees, and deletes only its own binding and the copies of bindings there
      expression: >-
        {{ include "coppice.hierarchy.isMember" (list . "namespaceObject") }} ||
        (request.resource.resource == 'rolebindings' && oldObject.metadata.name == 'coppice-hierarchy-watcher') ||
        ({{ $isCopiedBinding }})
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
        resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
  matchConditions:
    - name: watcher
      expression: request.userInfo.username == {{ $watcher }}
  validations:
    - reason: Forbidden
      message: the watcher changes only caBundle, a path that is missing, and the namespaced resources of its objects' webhook
      expression: >-
        {{ include "coppice.hierarchy.keeps" "ownerReferences" }} &&
        object.webhooks.map(it, it.name) == oldObject.webhooks.map(it, it.name) &&
        object.webhooks.all(it, oldObject.webhooks.exists(old, old.name == it.name &&
          it.clientConfig.?url == old.clientConfig.?url &&
          (it.clientConfig.?service == old.clientConfig.?service || !old.clientConfig.?service.?path.hasValue() &&
            it.clientConfig.?service.?namespace == old.clientConfig.?service.?namespace &&
            it.clientConfig.?service.?name == old.clientConfig.?service.?name &&
            it.clientConfig.?service.?port == old.clientConfig.?service.?port) &&
          it.namespaceSelector == old.namespaceSelector && it.objectSelector == old.objectSelector &&
          it.?matchConditions == old.?matchConditions && it.failurePolicy == old.failurePolicy &&
          (it.?rules == old.?rules || it.name == 'objects.hierarchy.coppice.dev' &&
            it.?rules.orValue([]).all(rule, rule.scope == 'Namespaced'))))
{{- end }}
