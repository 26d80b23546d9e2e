strategy: DGA
server_config:
  num_clients_per_iteration: 6
  initial_lr_client: 1
  data_config:
    test: { test_data: data/nlg_gru/test_data.json, vocab_dict: models/vocab_reddit.vocab }
client_config:
  data_config:
    train: { list_of_train_data: data/nlg_gru/train_data.json, vocab_dict: models/vocab_reddit.vocab }
