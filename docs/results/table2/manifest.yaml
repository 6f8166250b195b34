format: 1
table: table2
version: 0.2.0 and 0.3.0
data:
  data/celeba: 804e438b19e998ca
notes:
- This table's dvc.lock files are lost. Its params.yaml files are reconstructed from the rows' records, and have
  not been run.
- 'Later versions changed the caption grammar and the pairing, so expect another protocol: `t2f rerun` then prints
  both rows and reports a difference.'
- params.yaml has the values of the row `Flow mapper`. The row `Ours` had train_text.free_form_share 0.12, generator.training.decay_from_kimg
  150, and no feature loss.
