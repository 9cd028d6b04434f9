{{- if .Values.render.clusterScoped }}
# A namespace's admin could otherwise strip the finalizer, forge a grant or take its name first.
# Whoever could delete this policy is exempt from it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: coppice-held-grants
  labels:
    {{- include "coppice.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: ['*']
        operations: [CREATE, UPDATE, DELETE]
        resources: [rolebindings]
  matchConditions:
    - name: someone-else
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:coppice-scope-controller'
    - name: marked
      expression: >-
        [object, oldObject].exists(binding, binding != null && (
          binding.metadata.?name.orValue('').startsWith('coppice-grant-') ||
          'coppice.dev/grant' in binding.metadata.?labels.orValue({}) ||
          'coppice.dev/hold' in binding.metadata.?finalizers.orValue([])))
  validations:
    # The namespace controller's delete only marks the binding, which its finalizer keeps in effect.
    - expression: >-
        (request.operation == 'DELETE' && has(namespaceObject.metadata.deletionTimestamp)) ||
        authorizer.group('admissionregistration.k8s.io').resource('validatingadmissionpolicies').check('delete').allowed()
      reason: Forbidden
      message: >-
        RoleBindings named coppice-grant-*, labelled coppice.dev/grant or held by coppice.dev/hold
        belong to Coppice's scope controller; change the OperatorScope instead
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: coppice-held-grants
  labels:
    {{- include "coppice.labels" . | nindent 4 }}
spec:
  policyName: coppice-held-grants
  validationActions: [Deny]
{{- end }}
