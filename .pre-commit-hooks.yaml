# Give the directory of the manifests in `args`, as docs/guides/gitops.md shows.
- id: pvc-tagger-render
  name: Check the tags of PersistentVolumeClaims
  description: Fails on tags that pvc-tagger would refuse.
  entry: pvc-tagger render --recursive
  # Building from source would take the first commit many minutes.
  language: system
  # A commit that only deletes files matches no pattern of files.
  always_run: true
  # A claim's tags also depend on files that have not changed.
  pass_filenames: false
