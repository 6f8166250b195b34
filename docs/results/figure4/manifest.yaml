format: 1
table: figure4
version: 0.2.0
data:
  data/coco: 8656a29837a287e0
  data/face2text: 276f07ee56c0722b
  data/flickr8k-cn: 9f70db016508174b
  data/msrp: 32631ca700fcd145
notes:
- This table's dvc.lock files are lost. Its params.yaml files are reconstructed from the rows' records, and have
  not been run.
