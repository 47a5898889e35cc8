import psutil
import pytest
from distributed import Client

from edbench_builders.running.local import local_cluster


def test_a_local_cluster_is_on_loopback_and_refuses_a_client_without_its_key():
    def listening():
        me = psutil.Process()
        sockets = (each for process in (me, *me.children()) for each in process.net_connections())
        return {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}

    before = listening()
    with local_cluster(1) as cluster:
        assert {address.ip for address in listening() - before} == {"127.0.0.1"}
        address = cluster.scheduler_address
        with Client(address, security=cluster.security, set_as_default=False) as client:
            assert client.submit(abs, -1).result() == 1
        with pytest.raises(OSError, match=r"closed|Timed out"):
            Client(address.replace("tls", "tcp"), timeout=1, set_as_default=False)
