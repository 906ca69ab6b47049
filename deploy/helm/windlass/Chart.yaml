apiVersion: v2
name: windlass
description: Schedules and autoscales GPU work on Kubernetes
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [scheduler, autoscaler, gpu, gang-scheduling, dra]
