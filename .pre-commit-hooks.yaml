- id: panopticeval-validate
  name: panopticeval validate
  description: Find every defect of a panoptic dataset. Name it, and any options, in args.
  entry: panopticeval validate
  args: [data.yaml]
  language: python
  pass_filenames: false
  always_run: true  # a deleted mask is a defect too, and no pattern of files sees it
