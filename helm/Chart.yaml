apiVersion: v2
name: pvc-tagger
description: Tags the cloud volumes behind Kubernetes PersistentVolumeClaims
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [tags, cost, ebs, efs, fsx, persistent-disk, azure-disk]
