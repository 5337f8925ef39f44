apiVersion: v2
name: sanmon
description: One admission webhook for Kyverno, Gatekeeper and native Kubernetes policies
type: application
version: 0.1.0
