"""Adds up the tasks' numbers: by an all-reduce, or with parameter servers in a variable that lives on one."""

import tensorflow as tf

resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
cluster = resolver.cluster_spec()


def all_reduce() -> None:
    strategy = tf.distribute.MultiWorkerMirroredStrategy(cluster_resolver=resolver)

    def step() -> tf.Tensor:
        context = tf.distribute.get_replica_context()
        return context.all_reduce("SUM", tf.cast(context.replica_id_in_sync_group + 1, tf.float32))

    print(resolver.task_type, "sum", float(strategy.run(tf.function(step))))


def coordinate() -> None:
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    with strategy.scope():
        total = tf.Variable(0.0)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    add = tf.function(lambda number: total.assign_add(number))
    for number in (1.0, 2.0):
        coordinator.schedule(add, args=(tf.constant(number),))
    coordinator.join()
    print("sum", float(total), "on", tf.DeviceSpec.from_string(total.device).job)


if "ps" not in cluster.jobs:
    all_reduce()
elif resolver.task_type == "chief":
    coordinate()
else:
    tf.distribute.Server(cluster, resolver.task_type, resolver.task_id, protocol="grpc").join()
