{{- if .Values.render.namespaced }}
{{- range $app := splitList " " (include "coppice.apps" .) }}
{{- $settings := omit $.Values.apps "overrides" }}
{{- range $key, $value := get $.Values.apps.overrides $app }}
{{- $_ := set $settings $key $value }}
{{- end }}
{{- $webhook := include "coppice.servesWebhook" (list $ $app) }}
{{- $issued := and $webhook $.Values.webhook.certManager.enabled }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "coppice.metadata" (list $ $app) | nindent 2 }}
spec:
  replicas: {{ $settings.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "coppice.selector" $app | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "coppice.labels" $ | nindent 8 }}
        {{- include "coppice.selector" $app | nindent 8 }}
      {{- with $settings.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: coppice-{{ $app }}
      {{- include "coppice.pod" (list $ $settings) | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "coppice.selector" $app | nindent 14 }}
      containers:
        - name: {{ $app }}
          {{- include "coppice.container" $ | nindent 10 }}
          args: [run, {{ $app }}]
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: LOG_LEVEL
              value: {{ $settings.logLevel | quote }}
            - name: REDIS_URL
              valueFrom:
                secretKeyRef:
                  name: {{ $.Values.redis.existingSecret | default "coppice-redis" | quote }}
                  key: platform-url
            {{- if eq $app "hierarchy-watcher" }}
            - name: HIERARCHY_MODE
              value: {{ $.Values.hierarchy.mode }}
            {{- end }}
            {{- if $issued }}
            - name: WEBHOOK_CERT_DIR
              value: /etc/coppice/webhook
            {{- else if $webhook }}
            - name: WEBHOOK_HOSTS
              value: coppice-{{ $app }}.{{ $.Release.Namespace }}.svc
            {{- end }}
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
          resources: {{ toJson $settings.resources }}
          {{- if or $issued $.Values.redis.tlsSecret }}
          volumeMounts:
            {{- if $issued }}
            - {name: webhook, mountPath: /etc/coppice/webhook, readOnly: true}
            {{- end }}
            {{- if $.Values.redis.tlsSecret }}
            - {name: redis-tls, mountPath: /etc/coppice/redis-tls, readOnly: true}
            {{- end }}
      volumes:
        {{- if $issued }}
        - name: webhook
          secret: {secretName: coppice-webhook-issued}
        {{- end }}
        {{- with $.Values.redis.tlsSecret }}
        - name: redis-tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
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
{{- if $.Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "coppice.metadata" (list $ $app) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "coppice.selector" $app | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: metrics}]
      {{- with $.Values.networkPolicy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
    {{- if $webhook }}
    # No selector can name the API server.
    - ports: [{port: webhook}]
    {{- end }}
{{- end }}
{{- end }}
{{- end }}
