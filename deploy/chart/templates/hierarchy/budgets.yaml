{{- if include "coppice.hierarchy.clusterScoped" . }}
{{- $watcher := include "coppice.hierarchy.watcher" . }}
# A budget binds the admins of its own namespace, so the right to write it must come from above. That
# goes for its metadata too: an owner reference is a delete by way of the garbage collector.
{{ include "coppice.hierarchy.policy" (list . "coppice-budgets") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [hnc.x-k8s.io]
        apiVersions: ['*']
        operations: [CREATE, UPDATE, DELETE]
        resources: [hierarchicalresourcequotas]
  matchConditions:
    - name: not-watcher
      expression: request.userInfo.username != {{ $watcher }}
  variables:
    - name: verbs
      expression: "request.operation == 'UPDATE' ? ['update', 'patch'] : [request.operation.lowerAscii()]"
    - name: isClusterWide
      expression: >-
        variables.verbs.exists(verb,
          authorizer.group('hnc.x-k8s.io').resource('hierarchicalresourcequotas').check(verb).allowed())
    # The tree labels of a top that is managed elsewhere name no namespaces.
    - name: parents
      expression: >-
        namespaceObject.metadata.?annotations[?'hnc.x-k8s.io/managed-by'].orValue('') in ['', 'hnc.x-k8s.io']
          ? namespaceObject.metadata.?labels.orValue({})
            .filter(key, key.endsWith('.tree.hnc.x-k8s.io/depth') && namespaceObject.metadata.labels[key] == '1')
            .map(key, key.substring(0, key.size() - 24))
          : []
  validations:
    - reason: Forbidden
      message: a budget can be changed only by someone who has that right in the parent of its namespace
      messageExpression: >-
        'a budget binds the admins of its own namespace; ' + (variables.parents.size() == 0
          ? 'this one has no parent, so ask a cluster admin'
          : 'ask an admin of the parent, "' + variables.parents[0] + '",') + ' to make this change'
      expression: >-
        variables.isClusterWide || variables.parents.exists(parent, variables.verbs.exists(verb,
          authorizer.group('hnc.x-k8s.io').resource('hierarchicalresourcequotas')
            .namespace(parent).name(request.?name.orValue('')).check(verb).allowed()))
    - reason: Forbidden
      message: a budget's status is counted by Coppice; leave it out, or as it is
      expression: >-
        object == null || object.?status.orValue({}).size() == 0 ||
        (oldObject != null && object.?status == oldObject.?status) || variables.isClusterWide
    # Copies and the quotas of scoped budgets are charged like any object.
    - reason: Forbidden
      message: a limit on the number of ResourceQuotas, LimitRanges, NetworkPolicies, Roles or RoleBindings could keep inherited ones out; leave it out, or ask a cluster admin
      expression: >-
        object == null || variables.isClusterWide || [
          'resourcequotas', 'count/resourcequotas', 'count/limitranges', 'count/networkpolicies.networking.k8s.io',
          'count/roles.rbac.authorization.k8s.io', 'count/rolebindings.rbac.authorization.k8s.io'
        ].all(key, !object.?spec.?hard[?key].hasValue() ||
          (oldObject != null && object.?spec.?hard[?key] == oldObject.?spec.?hard[?key]))
---
# The label finds the quotas that exist. This keeps their names free.
{{ include "coppice.hierarchy.binding" (list . "coppice-budget-quotas-new" "coppice-budget-quotas") }}
  matchResources:
    resourceRules:
      - {apiGroups: [''], apiVersions: ['*'], operations: [CREATE], resources: [resourcequotas]}
---
{{ include "coppice.hierarchy.policy" (list . "coppice-budget-quotas" (dict "objectSelector" (dict "matchLabels" (dict "hnc.x-k8s.io/hrq" "true")))) }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ['']
        apiVersions: ['*']
        operations: [CREATE, UPDATE, DELETE]
        resources: [resourcequotas, resourcequotas/status]
  matchConditions:
    - name: a-budgets-quota-and-a-user
      expression: >-
        !(request.userInfo.username in ['system:apiserver', {{ $watcher }}]) &&
        (object == null ? oldObject : object).metadata.name.startsWith('hrq.hnc.x-k8s.io')
  validations:
    # Kubernetes' controllers, which count it and delete it with its namespace, have that right.
    - reason: Forbidden
      message: ResourceQuotas of this name stand for HierarchicalResourceQuotas; have the budget changed instead
      expression: >-
        authorizer.group('').resource('resourcequotas').subresource(request.?subResource.orValue(''))
          .check(request.operation.lowerAscii()).allowed() ||
        !{{ include "coppice.hierarchy.isMember" (list . "namespaceObject") }}
{{- end }}
