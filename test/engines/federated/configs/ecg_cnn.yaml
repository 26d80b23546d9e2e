strategy: FedProx
server_config:
  num_clients_per_iteration: 3
  data_config:
    test: { test_data: data/ecg_cnn/test_data.hdf5 }
client_config:
  data_config:
    train: { list_of_train_data: data/ecg_cnn/train_data.hdf5 }
