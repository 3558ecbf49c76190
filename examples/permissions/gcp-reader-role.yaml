title: pvc-tagger reader
description: Reads disks and their labels, for inventory, audit and plan.
stage: GA
includedPermissions:
  - compute.disks.get
  - compute.disks.list
