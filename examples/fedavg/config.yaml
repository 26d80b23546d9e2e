# McMahan et al., "Communication-Efficient Learning of Deep Networks from Decentralized Data" (2017): the 2NN on MNIST,
# with C = 0.1, E = 1 and B = 10.
strategy: FedAvg

model_config:
  split: iid # or by_label, which gives most clients two digits

server_config:
  max_iteration: 100
  num_clients_per_iteration: 10
  initial_lr_client: 0.1
  optimizer_config: { type: sgd, lr: 1.0 } # plain averaging
  rec_freq: 1
  initial_rec: true
  data_config:
    test: { batch_size: 1000 }

client_config:
  optimizer_config: { type: sgd }
  data_config:
    train: { batch_size: 10, max_grad_norm: null }
