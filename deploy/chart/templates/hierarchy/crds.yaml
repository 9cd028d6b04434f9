{{- define "coppice.hierarchy.crd" -}}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ index . 1 }}.hnc.x-k8s.io
  labels:
    {{- include "coppice.labels" (index . 0) | nindent 4 }}
  annotations:
    {{- include "coppice.keep" . | nindent 4 }}
{{- end }}

{{- define "coppice.hierarchy.managedSchema" -}}
{{- range list "labels" "annotations" }}
{{ . }}:
  description: The {{ . }} of the namespace and all below it. Each key must be on the cluster's allow-list.
  type: array
  items:
    type: object
    required: [key, value]
    properties:
      key: {type: string}
      value: {type: string}
{{- end }}
{{- end }}

{{- define "coppice.hierarchy.conditionsSchema" -}}
conditions:
  description: What is wrong. There are none while all is well.
  type: array
  items:
    type: object
    required: [type, status, reason, message, lastTransitionTime]
    properties:
      type: {type: string}
      status: {type: string, enum: ['True', 'False', Unknown]}
      reason: {type: string}
      message: {type: string, maxLength: 32768}
      lastTransitionTime: {type: string, format: date-time}
      observedGeneration: {type: integer, format: int64}
{{- end }}

{{- if include "coppice.hierarchy.clusterScoped" . }}
# HNC's clients write whole objects, so none of these has a status subresource.
{{ include "coppice.hierarchy.crd" (list . "subnamespaceanchors") }}
spec:
  group: hnc.x-k8s.io
  scope: Namespaced
  names:
    kind: SubnamespaceAnchor
    listKind: SubnamespaceAnchorList
    plural: subnamespaceanchors
    singular: subnamespaceanchor
    shortNames: [subns]
  versions:
    - name: v1alpha2
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Status, type: string, jsonPath: .status.status}
        - {name: Expires, type: string, jsonPath: '.metadata.annotations.coppice\.dev/expires-at'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Asks for a child of its namespace, with its own name. Deleting it deletes the child.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                {{- include "coppice.hierarchy.managedSchema" . | trim | nindent 16 }}
            status:
              type: object
              properties:
                status:
                  description: >-
                    Ok once the namespace is usable, and Missing until then. Conflict if the name is
                    another namespace's, and Forbidden if it cannot be used.
                  type: string
---
{{ include "coppice.hierarchy.crd" (list . "hierarchyconfigurations") }}
spec:
  group: hnc.x-k8s.io
  scope: Namespaced
  names:
    kind: HierarchyConfiguration
    listKind: HierarchyConfigurationList
    plural: hierarchyconfigurations
    singular: hierarchyconfiguration
  versions:
    - name: v1alpha2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: A namespace's place in its tree.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata:
              type: object
              properties:
                name: {type: string, enum: [hierarchy]}
            spec:
              type: object
              properties:
                parent:
                  description: The namespace that this one inherits from.
                  type: string
                allowCascadingDeletion:
                  description: Lets this namespace, or one below it, be deleted along with its subnamespaces.
                  type: boolean
                {{- include "coppice.hierarchy.managedSchema" . | trim | nindent 16 }}
            status:
              type: object
              properties:
                children:
                  description: The namespaces whose parent this is, sorted.
                  type: array
                  items: {type: string}
                orphans:
                  description: The namespaces that are cut off from their parents, and whose nearest remaining ancestor this is, sorted.
                  type: array
                  items: {type: string}
                {{- include "coppice.hierarchy.conditionsSchema" . | nindent 16 }}
---
{{ include "coppice.hierarchy.crd" (list . "hncconfigurations") }}
spec:
  group: hnc.x-k8s.io
  scope: Cluster
  names:
    kind: HNCConfiguration
    listKind: HNCConfigurationList
    plural: hncconfigurations
    singular: hncconfiguration
  versions:
    - name: v1alpha2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: Says which resources are copied down the trees, besides Roles and RoleBindings.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata:
              type: object
              properties:
                name: {type: string, enum: [config]}
            spec:
              type: object
              properties:
                resources:
                  type: array
                  items:
                    type: object
                    required: [resource]
                    properties:
                      group: {type: string}
                      resource:
                        description: The plural, such as secrets.
                        type: string
                      mode:
                        description: >-
                          Propagate, the default, copies every object. AllowPropagate copies those
                          with a selector. Ignore leaves the copies as they are. Remove deletes them.
                        type: string
                        enum: [Propagate, AllowPropagate, Ignore, Remove]
            status:
              type: object
              properties:
                resources:
                  type: array
                  items:
                    type: object
                    required: [group, version, resource]
                    properties:
                      group: {type: string}
                      version: {type: string}
                      resource: {type: string}
                      mode: {type: string}
                      numSourceObjects: {type: integer, minimum: 0}
                      numPropagatedObjects: {type: integer, minimum: 0}
                {{- include "coppice.hierarchy.conditionsSchema" . | nindent 16 }}
{{- end }}
