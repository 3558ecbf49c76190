apiVersion: v2
name: k8s-pvc-tagger
description: A stand-in for a k8s-pvc-tagger release, with the names, selector and rights that an upgrade meets
version: 2.4.2
