{{/* The labels of every object. No version is among them, so an upgrade touches only what changed. */}}
{{- define "coppice.labels" -}}
app.kubernetes.io/part-of: coppice
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of a workload's object. Takes (list $ COMPONENT). */}}
{{- define "coppice.metadata" -}}
{{- $ := index . 0 -}}
name: coppice-{{ index . 1 }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "coppice.labels" $ | nindent 2 }}
  {{- include "coppice.selector" (index . 1) | nindent 2 }}
{{- end }}

{{/* Takes a component's name. */}}
{{- define "coppice.selector" -}}
app.kubernetes.io/name: coppice-{{ . }}
{{- end }}

{{/* The apps' names, joined by spaces. */}}
{{- define "coppice.apps" -}}
hierarchy-watcher scope-controller health-observer
{{- end }}

{{/* Not empty if the app serves the webhook. Takes (list $ APP). */}}
{{- define "coppice.servesWebhook" -}}
{{- if and (eq (index . 1) "hierarchy-watcher") (eq (index . 0).Values.hierarchy.mode "manage") }}true{{ end }}
{{- end }}

{{/* The annotations that keep a CRD, and so its objects, when it leaves the release. */}}
{{- define "coppice.keep" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Prune=false,Delete=false
{{- end }}

{{/* The annotations of a webhook configuration. */}}
{{- define "coppice.webhook.annotations" -}}
{{- /* AKS would otherwise rewrite each namespaceSelector, and the next apply would conflict. */}}
{{- $annotations := dict "admissions.enforcer/disabled" "true" }}
{{- if .Values.webhook.certManager.enabled }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (print .Release.Namespace "/coppice-hierarchy-watcher") }}
{{- end }}
{{- mergeOverwrite $annotations .Values.webhook.annotations | toYaml }}
{{- end }}

{{/*
The matchExpressions that AKS has already put in a webhook's namespaceSelector, if any. AKS then owns
the whole selector, and only an apply that agrees with it succeeds. Takes (list CONFIGURATION WEBHOOK).
*/}}
{{- define "coppice.webhook.enforcedExpressions" -}}
{{- $live := lookup "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "" (index . 0) }}
{{- $name := index . 1 }}
{{- $managers := list }}
{{- range ($live.metadata).managedFields }}
{{- $managers = append $managers .manager }}
{{- end }}
{{- range $live.webhooks }}
{{- if and (eq .name $name) (has "admissionsenforcer" $managers) (.namespaceSelector).matchExpressions -}}
matchExpressions: {{ toJson .namespaceSelector.matchExpressions }}
{{- end }}
{{- end }}
{{- end }}
