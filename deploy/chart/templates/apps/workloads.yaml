{{- /* An app's environment. Takes (list $ APP SETTINGS). */}}
{{- define "coppice.appEnv" -}}
{{- $ := index . 0 }}
{{- $app := index . 1 -}}
- name: POD_NAMESPACE
  valueFrom:
    fieldRef: {fieldPath: metadata.namespace}
- name: LOG_LEVEL
  value: {{ (index . 2).logLevel | quote }}
- name: REDIS_URL
  valueFrom:
    secretKeyRef:
      name: {{ $.Values.redis.existingSecret | default "coppice-redis" | quote }}
      key: platform-url
{{- if eq $app "hierarchy-watcher" }}
- name: HIERARCHY_MODE
  value: {{ $.Values.hierarchy.mode }}
{{- end }}
{{- if include "coppice.servesWebhook" (list $ $app) }}
{{- if $.Values.webhook.certManager.enabled }}
- name: WEBHOOK_CERT_DIR
  value: /etc/coppice/webhook
{{- else }}
- name: WEBHOOK_HOSTS
  value: coppice-{{ $app }}.{{ $.Release.Namespace }}.svc
{{- end }}
{{- end }}
{{- end }}

{{- if .Values.render.namespaced }}
{{- range $app := splitList " " (include "coppice.apps" .) }}
{{- $settings := include "coppice.appSettings" (list $ $app) | fromJson }}
{{- $webhook := include "coppice.servesWebhook" (list $ $app) }}
{{- $volumes := list }}
{{- $mounts := list }}
{{- range $name, $secret := dict "redis-tls" $.Values.redis.tlsSecret "webhook" (and $webhook $.Values.webhook.certManager.enabled "coppice-webhook-issued") }}
{{- if $secret }}
{{- $volumes = prepend $volumes (dict "name" $name "secret" (dict "secretName" $secret)) }}
{{- $mounts = prepend $mounts (dict "name" $name "mountPath" (print "/etc/coppice/" $name) "readOnly" true) }}
{{- end }}
{{- end }}
{{- $env := include "coppice.appEnv" (list $ $app $settings) | fromYamlArray }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "coppice.metadata" (list $ $app) | nindent 2 }}
spec:
  replicas: {{ int $settings.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "coppice.selector" $app | nindent 6 }}
  template:
    metadata:
      {{- include "coppice.podMetadata" (list $ $app $settings) | nindent 6 }}
    spec:
      serviceAccountName: coppice-{{ $app }}
      {{- include "coppice.pod" (list $ $settings $volumes) | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "coppice.selector" $app | nindent 14 }}
      containers:
        - name: {{ $app }}
          {{- include "coppice.image" $ | nindent 10 }}
          {{- include "coppice.container" (list $settings $env $mounts) | nindent 10 }}
          args: [run, {{ $app }}]
          ports:
            - {name: metrics, containerPort: 8080}
            {{- if $webhook }}
            - {name: webhook, containerPort: 9443}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- if $webhook }}
          # The API server keeps calling the webhook until it sees that the endpoint is removed.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "coppice.metadata" (list $ $app) | nindent 2 }}
spec:
  selector:
    {{- include "coppice.selector" $app | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
    {{- if $webhook }}
    - {name: webhook, port: 443, targetPort: webhook}
    {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "coppice.metadata" (list $ $app) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "coppice.selector" $app | nindent 6 }}
{{- end }}
{{- end }}
