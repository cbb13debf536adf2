"""A real Dask cluster and a real S3 server, both on loopback."""

import gzip
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import pytest

import auditor
from auditor.engine.audit import Audit
from auditor.engine.spools import gathered
from auditor.sources import loading, workers
from auditor.sources.native import chunks
from tests.support.loading import COMMIT, as_parquet, load
from tests.support.notation import check_json, run_cli, write_jsonl

distributed = pytest.importorskip("distributed")
s3fs = pytest.importorskip("s3fs")
moto_server = pytest.importorskip("moto.server")


@pytest.fixture(scope="module")
def bucket(logs):
    server = moto_server.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", "http://{}:{}".format(*server.get_host_and_port()))
        patch.setenv("AWS_ACCESS_KEY_ID", "testing")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        storage = s3fs.S3FileSystem(skip_instance_cache=True)
        storage.mkdir("logs")
        for path in logs.iterdir():
            storage.pipe(f"logs/day/{path.name}.gz", gzip.compress(path.read_bytes()))
        storage.pipe("logs/more/t.parquet", as_parquet([COMMIT]))
        yield "s3://logs"
    server.stop()


@pytest.fixture(scope="module")
def cluster(bucket):
    """Started after the S3 server, so that the workers inherit its address."""
    loopback = {
        "host": "127.0.0.1",
    }
    with distributed.LocalCluster(n_workers=0, **loopback) as started:
        started.processes = start_workers(started)
        yield started
        stop_workers(started)


def start_workers(cluster):
    """With no nannies, which don't always restart a worker that is killed soon after its start."""
    command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--no-nanny"]
    command += [
        "--nthreads",
        "1",
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    return [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]


def stop_workers(cluster):
    for process in cluster.processes:
        process.kill()
        process.wait()


def replace_workers(cluster):
    stop_workers(cluster)
    cluster.processes = start_workers(cluster)


def findings(report):
    return [finding["id"] for finding in report["findings"]]


def test_logs_in_object_storage(logs, bucket):
    remote, local = check_json(f"{bucket}/day")[0], check_json(logs)[0]
    assert findings(remote) == findings(local) != []
    assert remote["findings"][0]["evidence"][0]["file"].startswith("s3://logs/day/agent-")
    assert load(f"{bucket}/day/*-0.jsonl.gz").files == ["s3://logs/day/agent-0.jsonl.gz"]
    assert load(f"{bucket}/more/t.parquet").height == 1


@pytest.mark.parametrize("path", ["/nothing", "-nothing/day"])
def test_a_url_that_names_nothing(bucket, path):
    result = run_cli("check", bucket + path)
    assert result.exit_code == 2
    assert result.stderr.startswith(f"error: {bucket}{path}: ")


def test_workers_read_and_audit_to_the_same_bytes(bucket, cluster, monkeypatch):
    arguments = ("check", bucket, "--output-format", "json", "--memory-limit", "3MB")
    alone = run_cli(*arguments).stdout
    monkeypatch.setattr(loading, "_TASK_BYTES", 1)
    monkeypatch.setattr(loading, "_read", lambda *_: pytest.fail("the logs were read here"))
    assert run_cli(*arguments, "--scheduler", cluster.scheduler_address).stdout == alone


@pytest.fixture(scope="module")
def requests(tmp_path_factory):
    """Interleaved requests that share the records of one store."""
    path = tmp_path_factory.mktemp("requests") / "t.jsonl"
    options = ("--runs", 3000, "--records", 2000, "--interleave", 200, "--faulty", 0.02)
    run_cli("simulate", "-o", path, *options)
    return path


@pytest.fixture
def small_tables(monkeypatch):
    monkeypatch.setattr(chunks, "_BLOCK_BYTES", 50_000)
    monkeypatch.setattr(chunks, "_CHUNK_BYTES", 50_000)
    monkeypatch.setattr(loading, "_TABLE_EVENTS", 1500)


@pytest.mark.usefixtures("small_tables")
@pytest.mark.parametrize(
    "flags", [("--output-format", "json"), ("--output-format", "html"), ("--since", "2026-03-02T00:00:05")]
)
def test_local_logs_with_shared_keys_give_the_same_bytes(logs, requests, cluster, flags):
    inputs = [requests] if "html" in flags else [logs, requests]
    arguments = ("check", *inputs, "--memory-limit", "10MB", *flags)
    alone = run_cli(*arguments)
    assert "lost-update" in alone.stdout
    shared_out = run_cli(*arguments, "--scheduler", cluster.scheduler_address)
    assert (shared_out.stdout, shared_out.stderr) == (alone.stdout, alone.stderr)


def test_a_worker_audits_a_run_over_the_limit_in_excerpts(cluster, tmp_path):
    path = tmp_path / "t.jsonl"
    run_cli("simulate", "-o", path, "--events", 30_000, "--fault", "all", "--faults-per-run", 20)
    arguments, there = ("check", path, "--output-format", "json"), ("--scheduler", cluster.scheduler_address)
    assert run_cli("validate", path, "--memory-limit", "12MB", *there).exit_code == 2
    assert run_cli(*arguments, "--memory-limit", "12MB", *there).stdout == run_cli(*arguments).stdout


def test_runs_that_are_refused_stay_out_on_a_cluster(logs, cluster, tmp_path):
    unnamed = [write_jsonl(tmp_path / f"{name}.jsonl", [{"branch": "A", "op": "commit"}]) for name in "ab"]
    alone = check_json(logs, *unnamed)
    assert "have no run field" in str(alone)
    assert check_json(logs, *unnamed, "--scheduler", cluster.scheduler_address) == alone


def test_a_trace_may_be_loaded_in_one_place_and_audited_in_the_other(logs, cluster):
    here, there = auditor.Config(), auditor.Config(scheduler=cluster.scheduler_address)
    traces = auditor.load(logs, here), auditor.load(logs, there)
    assert traces[0].to_arrow().to_pylist() == traces[1].to_arrow().to_pylist()
    assert auditor.audit(traces[0], there) == auditor.audit(traces[1], here) == auditor.audit(logs, here)


@pytest.mark.usefixtures("small_tables")
@pytest.mark.parametrize("is_remote", [False, True])
def test_workers_killed_midway_change_nothing(logs, bucket, cluster, is_remote):
    config = auditor.Config(scheduler=cluster.scheduler_address, memory_limit="2MB")
    location, victims = f"{bucket}/day" if is_remote else logs, [cluster]

    def kill(stage, done, total):
        if victims and done:
            replace_workers(victims.pop())

    report = gathered(Audit(config).of(auditor.load(location, config), kill), auditor.Config())
    assert report == auditor.audit(location, auditor.Config())
    assert not victims


def test_a_log_that_changed_is_not_taken_for_the_one_that_a_worker_lost(bucket, cluster):
    storage, config = s3fs.S3FileSystem(skip_instance_cache=True), {"scheduler": cluster.scheduler_address}
    storage.mkdir("changing")
    storage.pipe("changing/t.parquet", as_parquet([COMMIT]))
    trace = load("s3://changing/t.parquet", **config)
    storage.pipe("changing/t.parquet", as_parquet([COMMIT | {"branch": "other"}]))
    replace_workers(cluster)
    with pytest.raises(auditor.AuditorError, match="gave other events when read again"):
        auditor.audit(trace, **config)


@contextmanager
def metered(address):
    """Another address for the scheduler, and the sizes of all that it sends by way of that."""
    received = []

    def relay(source, target, sizes):
        with source, suppress(OSError):
            while data := source.recv(1 << 16):
                sizes.append(len(data))
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    def serve():
        with suppress(OSError):
            while True:
                near = server.accept()[0]
                far = socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])))
                for ends in ((near, far, []), (far, near, received)):
                    threading.Thread(target=relay, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield "tcp://{}:{}".format(*server.getsockname()), received


@pytest.mark.parametrize("is_remote", [False, True])
def test_the_events_of_a_clean_log_do_not_reach_the_client(bucket, cluster, tmp_path, is_remote):
    storage, totals = s3fs.S3FileSystem(skip_instance_cache=True), []
    storage.makedirs("clean", exist_ok=True)
    for runs in (2000, 20_000):
        path = tmp_path / f"{runs}.jsonl"
        run_cli("simulate", "-o", path, "--runs", runs, "--records", 2000, "--interleave", 8, "--faulty", 0)
        storage.put(str(path), f"clean/{path.name}")
        with metered(cluster.scheduler_address) as (address, received):
            report, status = check_json(
                f"s3://clean/{path.name}" if is_remote else path, "--scheduler", address
            )
        assert (status, report["summary"]["runs"]) == (0, runs)
        totals.append(sum(received))
    assert 0 < totals[1] < 1.5 * totals[0]


def test_a_scheduler_that_is_not_there(logs, monkeypatch):
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = run_cli("check", logs, "--scheduler", "tcp://{}:{}".format(*closed.getsockname()))
    assert result.exit_code == 2
    assert "can't reach a Dask scheduler" in result.stderr
