strategy: FedAvg
model_config:
  BERT:
    model: { model_name: bert }
server_config:
  num_clients_per_iteration: 3
  optimizer_config: { type: adam }
  data_config:
    test: { test_data: data/mlm_bert/test_data.txt, max_seq_length: 64 }
client_config:
  optimizer_config: { type: adam }
  data_config:
    train: { list_of_train_data: data/mlm_bert/train_data.txt, max_seq_length: 64 }
