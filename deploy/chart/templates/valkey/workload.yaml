{{- if and .Values.render.namespaced (not .Values.redis.existingSecret) }}
{{- $valkey := deepCopy .Values.valkey }}
{{- /* OpenShift gives each pod a user from its namespace's range, and refuses the image's. */}}
{{- if and (.Capabilities.APIVersions.Has "security.openshift.io/v1") (eq (int $valkey.runAsUser) 999) }}
{{- $_ := unset $valkey "runAsUser" }}
{{- end }}
{{- $limit := (($valkey.resources).limits).memory }}
{{- $limitBytes := include "coppice.bytes" $limit | int64 }}
{{- if and $limitBytes (ge (include "coppice.bytes" $valkey.maxMemory | int64) $limitBytes) }}
{{- fail (printf "valkey.maxMemory (%s) must be below valkey.resources.limits.memory (%v), or a full Valkey is killed" $valkey.maxMemory $limit) }}
{{- end }}
{{- /* `helm upgrade --reuse-values` leaves out a default that the installed chart lacked. */}}
{{- $reloader := set (deepCopy $valkey) "resources" ($valkey.reloaderResources | default $valkey.resources) }}
{{- $config := dict "name" "config" "mountPath" "/etc/valkey" }}
{{- $account := dict "name" "account" "mountPath" "/var/run/secrets/kubernetes.io/serviceaccount" "readOnly" true }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "coppice.metadata" (list $ "valkey") | nindent 2 }}
spec:
  replicas: 1
  # Two servers behind one Service would be two sets of queues and locks.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "coppice.selector" "valkey" | nindent 6 }}
  template:
    metadata:
      {{- include "coppice.podMetadata" (list $ "valkey" $valkey) | nindent 6 }}
    spec:
      serviceAccountName: coppice-valkey
      {{- include "coppice.pod" (list $ $valkey (include "coppice.valkey.volumes" . | fromYamlArray)) | nindent 6 }}
      initContainers:
        # Writes the ACL file before Valkey starts. The platform's password is made here, once,
        # so that the chart renders the same every time.
        - name: users
          {{- include "coppice.image" . | nindent 10 }}
          {{- include "coppice.container" (list $valkey list (list $config $account)) | nindent 10 }}
          args:
            - valkey-users
            - --address=coppice-valkey.{{ .Release.Namespace }}.svc:6379
            - --output=/etc/valkey/users.acl
      containers:
        - name: valkey
          image: {{ printf "%s:%s" $valkey.image.repository $valkey.image.tag | quote }}
          imagePullPolicy: {{ $valkey.image.pullPolicy }}
          {{- include "coppice.container" (list $valkey list (list (merge (dict "readOnly" true) $config))) | nindent 10 }}
          command: [valkey-server, --aclfile, /etc/valkey/users.acl]
          args: [--save, '', --maxmemory, {{ $valkey.maxMemory | quote }}, --maxmemory-policy, noeviction]
          ports:
            - {name: redis, containerPort: 6379}
          livenessProbe:
            tcpSocket: {port: redis}
            failureThreshold: 6
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 2
        # Rewrites the ACL file when scope.operatorNamespaces changes, and has Valkey load it.
        - name: users-reloader
          {{- include "coppice.image" . | nindent 10 }}
          {{- include "coppice.container" (list $reloader list (list $config $account)) | nindent 10 }}
          args:
            - valkey-users
            - --address=127.0.0.1:6379
            - --output=/etc/valkey/users.acl
            - --watch
---
apiVersion: v1
kind: Service
metadata:
  {{- include "coppice.metadata" (list $ "valkey") | nindent 2 }}
spec:
  selector:
    {{- include "coppice.selector" "valkey" | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "coppice.metadata" (list $ "valkey") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "coppice.selector" "valkey" | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: redis}]
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/part-of: coppice}
        {{- with .Values.scope.operatorNamespaces }}
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
        {{- end }}
{{- end }}
{{- end }}
