# It names no files, so the task looks in data/classif_cnn/.
strategy: FedAvg
server_config:
  num_clients_per_iteration: 4
  initial_lr_client: 0.001
client_config:
  optimizer_config: { type: sgd, momentum: 0.9 }
  data_config:
    train: { batch_size: 4 }
