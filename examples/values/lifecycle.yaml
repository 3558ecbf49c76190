# Dates on the volumes that nobody uses, and tags on what has no claim. See docs/reference/idle-tags.md.
lifecycleTags: true
unusedAfter: 14d
tagReleasedVolumes: true
# This one needs examples/iam/policy-other-snapshots.json.
tagOtherSnapshots: [team, env]
