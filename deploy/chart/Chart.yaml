apiVersion: v2
name: coppice
description: A multi-tenant operator platform for Kubernetes
type: application
version: 0.1.0
appVersion: 0.1.0
# ValidatingAdmissionPolicy became generally available in 1.30.
kubeVersion: '>=1.30.0-0'
keywords: [multi-tenancy, operators, hierarchical-namespaces]
