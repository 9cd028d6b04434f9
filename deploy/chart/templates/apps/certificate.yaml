{{- if and .Values.render.namespaced .Values.webhook.certManager.enabled (eq .Values.hierarchy.mode "manage") }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "coppice.metadata" (list $ "self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
# A long-lived CA, so that renewing the webhook's certificate changes no CA bundle.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "coppice.metadata" (list $ "authority") | nindent 2 }}
spec:
  isCA: true
  commonName: coppice-authority
  duration: 87600h
  secretName: coppice-authority
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: coppice-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "coppice.metadata" (list $ "authority") | nindent 2 }}
spec:
  ca: {secretName: coppice-authority}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "coppice.metadata" (list $ "hierarchy-watcher") | nindent 2 }}
spec:
  dnsNames: [coppice-hierarchy-watcher.{{ .Release.Namespace }}.svc]
  secretName: coppice-webhook-issued
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: coppice-authority}
{{- end }}
