{{/* Not empty if the cluster-scoped objects of manage mode are to be rendered. */}}
{{- define "coppice.hierarchy.clusterScoped" -}}
{{- if and (eq .Values.hierarchy.mode "manage") .Values.render.clusterScoped }}true{{ end }}
{{- end }}

{{/* The watcher's user name, as a CEL string. */}}
{{- define "coppice.hierarchy.watcher" -}}
'system:serviceaccount:{{ .Release.Namespace }}:coppice-hierarchy-watcher'
{{- end }}

{{/* One anchored expression for a list of them. An invalid one fails the install. */}}
{{- define "coppice.hierarchy.pattern" -}}
{{- $parts := list }}
{{- range compact . }}
{{- $_ := mustRegexMatch . "" }}
{{- $parts = append $parts (printf "(?:%s)" .) }}
{{- end -}}
^(?:{{ join "|" $parts }})$
{{- end }}

{{/* The names that never take part. */}}
{{- define "coppice.hierarchy.excluded" -}}
{{- $system := list "kube-.*" "default" "hnc-system" .Release.Namespace }}
{{- include "coppice.hierarchy.pattern" (concat $system .Values.scope.operatorNamespaces .Values.hierarchy.excludedNamespaces) }}
{{- end }}

{{/*
The names that platforms and their add-ons install into, and trust. No subnamespace is created under
one. Unlike an excluded name, one that is in a tree already stays there.
*/}}
{{- define "coppice.hierarchy.reserved" -}}
{{- $openShift := list "openshift" "openshift-.*" "kubernetes-.*" "open-cluster-management(-.*)?" }}
{{- $gke := list "gke-(managed-.*|system|connect|gmp-system|mcs)" "gmp-(system|public)" "config-management-(system|monitoring)" "asm-system" "cnrm-system" }}
{{- $aks := list "aks-(command|istio-.*)" "app-routing-system" "azure-(arc|arc-release|extensions-usage-system)" }}
{{- $eks := list "amazon-(cloudwatch|guardduty|network-flow-monitor)" "aws-observability" "eksa-(system|packages)" }}
{{- $rancher := list "cattle-.*" "fleet-(default|local|system)" }}
{{- $addOns := list "calico-(system|apiserver)" "tigera-.*" "cilium-secrets" "gatekeeper-system" "kyverno" "istio-system" "cert-manager" "flux-system" "vmware-system-.*" }}
{{- include "coppice.hierarchy.pattern" (concat $openShift $gke $aks $eks $rancher $addOns) }}
{{- end }}

{{/* CEL: whether the name in a variable is a root's or an adopted one. Takes (list $ VARIABLE). */}}
{{- define "coppice.hierarchy.isRootOrAdopted" -}}
{{- $ := index . 0 }}
{{- $name := index . 1 -}}
(({{ $name }} in {{ toJson $.Values.hierarchy.roots }}
{{- with $.Values.hierarchy.adopt }} || {{ $name }}.matches({{ include "coppice.hierarchy.pattern" (list .) | toJson }}){{ end -}}
) && !{{ $name }}.matches({{ include "coppice.hierarchy.excluded" $ | toJson }}))
{{- end }}

{{/*
CEL: whether a Namespace is in a tree, by its own name or by a tree label. The included label would
not do, since the watcher could put that anywhere. Takes (list $ VARIABLE).
*/}}
{{- define "coppice.hierarchy.isMember" -}}
{{- $ := index . 0 }}
{{- $meta := print (index . 1) ".metadata" -}}
(!{{ $meta }}.name.matches({{ include "coppice.hierarchy.excluded" $ | toJson }}) && (
{{- include "coppice.hierarchy.isRootOrAdopted" (list $ (print $meta ".name")) }} || (has({{ $meta }}.labels) && {{ $meta }}.labels.exists(key, key.endsWith('.tree.hnc.x-k8s.io/depth') && [key.substring(0, key.size() - 24)].exists(top, {{ include "coppice.hierarchy.isRootOrAdopted" (list $ "top") }})))))
{{- end }}

{{/* CEL: whether the request is not from one of Kubernetes' own controllers. */}}
{{- define "coppice.hierarchy.notControlPlane" -}}
request.userInfo.username != 'system:kube-controller-manager' && !request.userInfo.username.startsWith('system:serviceaccount:kube-system:')
{{- end }}

{{/* CEL: whether the requester could remove the policies anyway. */}}
{{- define "coppice.hierarchy.isClusterAdmin" -}}
authorizer.group('admissionregistration.k8s.io').resource('validatingadmissionpolicies').check('delete').allowed()
{{- end }}

{{/* The variables newFIELD, oldFIELD and changedFIELD. Takes "Labels" or "Annotations". */}}
{{- define "coppice.hierarchy.changes" -}}
- name: new{{ . }}
  expression: "object == null ? {} : object.metadata.?{{ lower . }}.orValue({})"
- name: old{{ . }}
  expression: "oldObject == null ? {} : oldObject.metadata.?{{ lower . }}.orValue({})"
- name: changed{{ . }}
  expression: >-
    variables.new{{ . }}.filter(key, !(key in variables.old{{ . }}) || variables.old{{ . }}[key] != variables.new{{ . }}[key]) +
    variables.old{{ . }}.filter(key, !(key in variables.new{{ . }}))
{{- end }}

{{/*
CEL: whether a mutating webhook, and not the watcher, gave `key` its value. It needs the variables
newFIELD, isRecorded and sent. Takes "Labels" or "Annotations".
*/}}
{{- define "coppice.hierarchy.isFromAdmission" -}}
(key in variables.new{{ . }} && variables.isRecorded && variables.sent.all(entry, !entry.fieldsV1[?'f:metadata'][?'f:{{ lower . }}'][?('f:' + key)].hasValue()))
{{- end }}

{{/* CEL: whether an update leaves a list in the metadata as it was. Takes its name. */}}
{{- define "coppice.hierarchy.keeps" -}}
object.metadata.?{{ . }}.orValue([]) == oldObject.metadata.?{{ . }}.orValue([])
{{- end }}

{{/* CEL: whether a write adds nothing to a list in the metadata. Takes its name. */}}
{{- define "coppice.hierarchy.addsNo" -}}
object.metadata.?{{ . }}.orValue([]).all(it, oldObject != null && it in oldObject.metadata.?{{ . }}.orValue([]))
{{- end }}

{{/*
A binding up to the end of its spec, where matchResources may follow. Takes (list $ NAME POLICY).

The API server looks up the namespace of each request that a policy's rules and a binding match, before
any matchCondition, and refuses the request if it finds none. So both must match as little as they can.
*/}}
{{- define "coppice.hierarchy.binding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ index . 1 }}
  labels:
    {{- include "coppice.labels" (index . 0) | nindent 4 }}
spec:
  policyName: {{ index . 2 }}
  validationActions: [Deny]
{{- end }}

{{/* A policy's binding, and the policy up to its spec. Takes (list $ NAME [MATCH_RESOURCES]). */}}
{{- define "coppice.hierarchy.policy" -}}
{{ include "coppice.hierarchy.binding" (list (index . 0) (index . 1) (index . 1)) }}
{{- range slice . 2 }}
  matchResources: {{ toJson . }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ index . 1 }}
  labels:
    {{- include "coppice.labels" (index . 0) | nindent 4 }}
{{- end }}
