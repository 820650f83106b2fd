"""What the Bigtable emulator lacks: Cloud Monitoring, clusters, replicas and failures.

One gRPC server answers those calls itself, and passes all others on to the emulator.
"""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.cloud import bigtable_admin_v2 as admin
from google.cloud import bigtable_v2 as data
from google.cloud import monitoring_v3 as monitoring
from google.longrunning.operations_pb2 import Operation

Write, Written = data.MutateRowsRequest.pb(), data.MutateRowsResponse.pb()


class FakeGoogle(grpc.GenericRpcHandler):
    def __init__(self, emulator):
        self.points = {}  # {cluster: [(time, CPU from 0 to 1, nodes)]}
        self.clusters = {}  # {name: fields}
        self.monitoring_is_down = False
        self.replicated = threading.Event()
        self.replicated.set()
        self.entry_code = lambda entry: 0  # a gRPC status; None leaves the entry unanswered
        self.before = {}  # {method: function of the call's context}
        self.calls = []
        self._channel = grpc.insecure_channel(emulator, [("grpc.max_receive_message_length", -1)])
        self._server = grpc.server(ThreadPoolExecutor(48), [self])
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *exception):
        self._server.stop(0).wait()
        self._channel.close()

    def service(self, call):
        name = call.method.rpartition("/")[2]

        def answer(request, context):
            self.calls.append(name)
            self.before.get(name, lambda context: None)(context)
            try:
                if handler := getattr(self, name, None):
                    yield from handler(request, context, call.method)
                else:
                    yield from self._pass_on(call.method, request)
            except grpc.RpcError as error:
                context.abort(error.code(), error.details())

        return grpc.unary_stream_rpc_method_handler(answer)

    def _pass_on(self, method, request):
        return self._channel.unary_stream(method)(request)

    def MutateRows(self, request, context, method):
        request = Write.FromString(request)
        codes = [self.entry_code(entry) for entry in request.entries]
        good = [entry for entry, code in zip(request.entries, codes, strict=True) if code == 0]
        passed = Write(table_name=request.table_name, entries=good).SerializeToString()
        for response in map(Written.FromString, self._pass_on(method, passed)):
            assert not any(entry.status.code for entry in response.entries)
        entries = [
            {"index": index, "status": {"code": code, "message": "as the test asked"}}
            for index, code in enumerate(codes)
            if code is not None
        ]
        for half in (entries[1::2], entries[::2]):  # in no order, as Bigtable may
            yield Written(entries=half).SerializeToString()

    def CheckConsistency(self, request, context, method):
        answer = admin.CheckConsistencyResponse(consistent=self.replicated.is_set())
        yield admin.CheckConsistencyResponse.serialize(answer)

    def ListTimeSeries(self, request, context, method):
        """A page for each cluster, with the newest point first."""
        if self.monitoring_is_down:
            context.abort(grpc.StatusCode.PERMISSION_DENIED, "monitoring.timeSeries.list denied")
        request = monitoring.ListTimeSeriesRequest.deserialize(request)
        metric = re.search(r'"bigtable.googleapis.com/cluster/(\w+)"', request.filter)[1]
        start, end = request.interval.start_time.timestamp(), request.interval.end_time.timestamp()
        page = int(request.page_token or 0)
        answer = monitoring.ListTimeSeriesResponse.pb()()
        for cluster in sorted(self.points)[page : page + 1]:
            series = answer.time_series.add(resource={"labels": {"cluster": cluster}})
            for moment, cpu, nodes in reversed(self.points[cluster]):
                if start < moment <= end:
                    values = {
                        "cpu_load": {"double_value": cpu},
                        "node_count": {"int64_value": nodes},
                    }
                    point = series.points.add(value=values[metric])
                    point.interval.end_time.FromMilliseconds(round(moment * 1000))
        answer.next_page_token = str(page + 1) if page + 1 < len(self.points) else ""
        yield answer.SerializeToString()

    def ListClusters(self, request, context, method):
        parent = admin.ListClustersRequest.deserialize(request).parent
        clusters = [
            cluster | {"name": f"{parent}/clusters/{n}"} for n, cluster in self.clusters.items()
        ]
        yield admin.ListClustersResponse.serialize(admin.ListClustersResponse(clusters=clusters))

    def PartialUpdateCluster(self, request, context, method):
        request = admin.PartialUpdateClusterRequest.deserialize(request)
        assert list(request.update_mask.paths) == ["serve_nodes"]
        name = request.cluster.name.rpartition("/")[2]
        self.clusters[name]["serve_nodes"] = request.cluster.serve_nodes
        yield Operation(name="operations/resize").SerializeToString()
