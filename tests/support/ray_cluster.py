"""Two Ray nodes of one CPU each, until its input closes. `ray start` refuses that on loopback."""

import sys

from ray.cluster_utils import Cluster

small = {"num_cpus": 1, "object_store_memory": 80_000_000}
cluster = Cluster()
cluster.add_node(**small, include_dashboard=False)
second = cluster.add_node(**small)
print(cluster.address, second.all_processes["raylet"][0].process.pid, flush=True)
sys.stdin.read()
cluster.shutdown()
