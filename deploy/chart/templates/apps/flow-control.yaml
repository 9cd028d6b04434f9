{{- /* `helm upgrade --reuse-values` leaves out a default that the installed chart lacked. */}}
{{- if and .Values.render.clusterScoped (dig "enabled" true .Values.flowControl) }}
# By default all of an account's requests share its queues at the API server, so a renewal can wait
# behind the same process's lists until the Lease is lost. The built-in level `leader-election` is
# not used, so that no operator can hold up Kubernetes' own controllers.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: coppice-leases
  labels:
    {{- include "coppice.labels" . | nindent 4 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 10
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 50}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: coppice-leases
  labels:
    {{- include "coppice.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: coppice-leases}
  # After the schemas of Kubernetes' own components, and before `service-accounts`, at 9000.
  matchingPrecedence: 950
  distinguisherMethod: {type: ByUser}
  rules:
    {{- range prepend .Values.scope.operatorNamespaces .Release.Namespace | uniq }}
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {namespace: {{ quote . }}, name: '*'}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update, patch]
          namespaces: [{{ quote . }}]
    {{- end }}
{{- end }}
