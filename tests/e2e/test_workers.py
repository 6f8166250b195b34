"""Scheduled runs on workers, against real Prefect, MLflow and S3 servers, by the commands of docs/operating.md."""

import base64
import io
import json
import os
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import psutil
import pytest
import yaml
from PIL import Image

from t2f_flows.dvc.graph import read_graph
from tests.support import toy_pipeline as toy
from tests.support.cluster import PASSWORD, Cluster, find_survivors, read_documented_commands, send_request
from tests.support.kubernetes import NAMESPACE, ApiServer, requires_api_server
from tests.support.paths import ROOT
from tests.support.webhook import start_webhook
from tests.support.workspaces import TINY_PARAMS, parse_executed_stages, set_params


@pytest.fixture
def cluster(tmp_path):
    with closing(Cluster(tmp_path)) as cluster:
        yield cluster


def decode_image(url):
    return Image.open(io.BytesIO(base64.b64decode(url.removeprefix("data:image/jpeg;base64,"))))


def check_fresh_clone(cluster):
    """Check that a new clone pulls the parent's files and reruns no stage. Returns the runs that it publishes."""
    local_store = {"MLFLOW_TRACKING_URI": "", "MLFLOW_WORKSPACE": ""}
    output = cluster.run_script(read_documented_commands("Fetch the results")[0], **local_store).stdout
    results = cluster.root / "results"
    assert parse_executed_stages(output) == {"link"}
    assert "is cached" not in output
    assert cluster.run_script("git status --porcelain", results).stdout == ""
    assert toy.read_outputs(results) == toy.read_outputs(cluster.root / "t2f-cpu/.t2f/clones/cpu/parent") != {}
    with closing(sqlite3.connect(results / "mlflow.db")) as store:
        return {name for (name,) in store.execute("SELECT name FROM runs WHERE status = 'FINISHED'")}


def test_the_stack_runs_a_study_and_exits_on_sigint(cluster):
    workspace = toy.create_workspace(cluster, {}, toy.STUDY)
    start_command, run_commands = read_documented_commands("Try it on one machine")
    ports = f"--prefect-port {cluster.ports['prefect']} --mlflow-port {cluster.ports['mlflow']}"
    cleared_env = {"PREFECT_API_URL": "", "MLFLOW_TRACKING_URI": ""}
    cluster.start_service("stack", f"{start_command} {ports}", workspace, **cleared_env)
    cluster.wait_until(lambda: "Ctrl-C" in (cluster.root / "stack.log").read_text())
    cluster.run_script(run_commands.replace("t2f/pipeline", "t2f/table3"), workspace, **cleared_env)

    assert toy.read_stage_starts(cluster) == [("study", str(workspace / ".t2f/clones/gpu/stage"))]
    assert (workspace / "reports/study.png").read_bytes() == (workspace / "data/faces/face.png").read_bytes()
    log = cluster.run_script("git log --format=%s -2; git status --porcelain", workspace).stdout
    assert log.splitlines() == ["Record the results of table3", "Add the files of table3"]
    (run,) = cluster.read_mlflow_runs()
    artifact_path = run["artifact_uri"].replace("mlflow-artifacts:", "api/2.0/mlflow-artifacts/artifacts")
    assert send_request(f"{cluster.urls['mlflow']}/{artifact_path}/log.json") == (workspace / "log.json").read_bytes()

    tree = cluster.get_process_tree("stack")
    pids = {process.pid for process in tree}
    connections = [connection for connection in psutil.net_connections() if connection.pid in pids]
    addresses = [address for connection in connections for address in (connection.laddr, connection.raddr) if address]
    assert {address.ip for address in addresses} == {"127.0.0.1"}
    cluster.processes["stack"].send_signal(signal.SIGINT)
    assert cluster.processes["stack"].wait(180) == 0
    assert find_survivors(tree) == []


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """The servers that the workspaces of the remaining tests share."""
    with closing(Cluster(tmp_path_factory.mktemp("servers"))) as cluster:
        cluster.start_servers()
        yield cluster


@pytest.fixture(scope="module")
def webhook():
    with start_webhook() as (url, bodies):
        yield url, bodies


def wait_for_notification(cluster, webhook, **fields):
    """The one body with `fields` that `webhook` receives."""
    (body,) = cluster.wait_until(lambda: [body for body in webhook[1] if fields.items() <= body.items()], 120)
    return body


@pytest.fixture(scope="class")
def installation(tmp_path_factory, servers, webhook):
    with closing(Cluster(tmp_path_factory.mktemp("installation"), servers)) as cluster:
        cluster.env["T2F_WEBHOOK_URL"] = webhook[0]
        workspace = toy.create_workspace(cluster, toy.STAGES)
        cluster.share_workspace(workspace)
        del cluster.env["T2F_WEBHOOK_URL"]
        for pool in ("cpu", "gpu"):
            cluster.start_worker(pool)
        yield cluster, workspace


class TestInstallation:
    def test_a_run_completes_after_both_workers_are_killed(self, installation, webhook):
        cluster, workspace = installation
        block_files = {name: cluster.root / f"hold-{name}" for name in ("draw", "count")}
        for block_file in block_files.values():
            block_file.touch()
        (cluster.root / "train-draw").touch()
        run = cluster.start_run()

        # The parent and two stages run at once, on two workers with one slot for stages each.
        cluster.wait_until(lambda: len(toy.read_stage_starts(cluster)) == 3)
        block_files["count"].unlink()
        cluster.wait_until(lambda: ("count", "cpu", "Completed") in cluster.read_stage_runs(run))
        cluster.wait_until(lambda: cluster.list_stored_keys("t2f/checkpoints"))
        for pool in ("cpu", "gpu"):
            cluster.kill_service(pool)
        uploaded_step = int(Path(max(cluster.list_stored_keys("t2f/checkpoints/v1/t2f/draw"))).stem)
        steps_path = cluster.root / "steps"
        steps_path.unlink()
        shutil.rmtree(cluster.root / "t2f-gpu")  # its replacement has an empty disk
        block_files["draw"].unlink()
        (cluster.root / "t2f-cpu/.t2f/clones/cpu/stage/artifacts/logs/.partial-left-by-a-kill").touch()
        for pool in ("cpu", "gpu"):
            cluster.start_worker(pool)
        cluster.wait_until(lambda: ("draw", "gpu", "Completed") in cluster.read_stage_runs(run))
        cluster.run_script("touch notes; git add notes; git commit -qm Meanwhile; git push -q", workspace)

        assert cluster.wait_for_final_state(run)["type"] == "COMPLETED"
        (cluster.root / "train-draw").unlink()
        assert list(map(int, steps_path.read_text().split())) == list(range(uploaded_step + 1, 2001))
        assert cluster.list_stored_keys("t2f/checkpoints") == []
        assert "No heartbeat" in wait_for_notification(cluster, webhook, event="run.crashed", flow_run_id=run)["text"]
        assert cluster.read_stage_runs(run) == [
            ("code", "cpu", "Completed"),
            ("count", "cpu", "Completed"),
            ("draw", "gpu", "Completed"),
            ("draw", "gpu", "Crashed"),
            ("summary", "cpu", "Completed"),
        ]
        directories = {pool: str(cluster.root / f"t2f-{pool}/.t2f/clones/{pool}/stage") for pool in ("cpu", "gpu")}
        starts = ["code", "count", "draw", "draw", "summary"]
        assert sorted(toy.read_stage_starts(cluster)) == [
            (name, directories[toy.STAGES[name]["meta"]["pool"]]) for name in starts
        ]
        log = cluster.run_script("git pull -q; git log --format=%s -3", workspace).stdout
        assert log.splitlines() == ["Record the results of the pipeline", "Meanwhile", "Name the storage"]
        artifacts = cluster.read_artifacts(run)
        assert json.loads(artifacts["summary"])[0]["name"] == "pid"
        assert decode_image(artifacts["face"]).size == (8, 8)
        assert [run["run_name"] for run in cluster.read_mlflow_runs()] == ["draw"]
        assert check_fresh_clone(cluster) == {"draw"}

    def test_a_local_run_runs_stages_in_its_own_directory(self, installation):
        cluster, _ = installation
        cluster.run_script('git clone -q "$GIT_URL" plain; cd plain; t2f run code')
        assert toy.read_stage_starts(cluster)[-1] == ("code", str(cluster.root / "plain"))

    def test_bad_input_is_not_retried_and_commits_nothing(self, installation, webhook):
        cluster, workspace = installation
        set_params(workspace, {"profile": "bad"})
        cluster.run_script("git commit -qam Bad; git push -q; t2f deploy --cron '0 4 * * 6'", workspace)
        schedules = cluster.read_deployment()["schedules"]
        assert [row["schedule"]["cron"] for row in schedules] == ["0 4 * * 6"]
        run = cluster.start_run()
        state = cluster.wait_for_final_state(run)
        assert state["type"] == "FAILED"
        assert state["message"].count("InputError: summary: misspelt: no such stage") == 1
        body = wait_for_notification(cluster, webhook, event="run.failed", flow_run_id=run)
        assert (body["message"], body["deployment"], body["workspace"]) == (state["message"], "pipeline", None)
        assert body["url"].endswith(run)
        assert [row for row in cluster.read_stage_runs(run) if row[0] == "summary"] == [("summary", "cpu", "BadInput")]
        assert cluster.run_script("git pull -q; git log --format=%s -1", workspace).stdout == "Bad\n"

    def test_cancelling_a_nightly_run_or_stopping_a_worker_terminates_the_stage(self, installation):
        cluster, workspace = installation
        (cluster.root / "hold-draw").touch()
        cluster.run_script("touch data/new; git add data; git commit -qm New; git push -q", workspace)

        def find_draw_processes():
            return [process for process in cluster.get_process_tree("gpu") if toy.is_stage_process(process, "draw")]

        run = cluster.start_nightly()
        stage = cluster.wait_until(find_draw_processes)
        cluster.call_api(f"flow_runs/{run}/set_state", {"state": {"type": "CANCELLING"}})
        assert cluster.wait_for_final_state(run)["type"] == "CANCELLED"
        cluster.wait_until(lambda: ("draw", "gpu", "Cancelled") in cluster.read_stage_runs(run))
        assert find_survivors(stage) == []

        run = cluster.start_run(targets=["draw"], wait_minutes=0.1)
        cluster.wait_until(find_draw_processes)
        tree = cluster.get_process_tree("gpu")
        worker = cluster.processes["gpu"]
        worker.terminate()
        assert worker.wait(120) == 0
        assert find_survivors(tree) == []
        cluster.kill_service("gpu")
        state = cluster.wait_for_final_state(run)
        assert state["message"].endswith("draw: the gpu pool has had no worker for 0.1 minutes")
        assert cluster.read_stage_runs(run) == [("draw", "gpu", "Cancelled"), ("draw", "gpu", "Crashed")]


def create_tiny_workspace(cluster):
    cluster.run_script("t2f init work")
    set_params(cluster.root / "work", TINY_PARAMS)
    return cluster.root / "work"


@pytest.mark.skipif(not os.environ.get("T2F_TEST_SLOW"), reason="it takes minutes; set T2F_TEST_SLOW=1, as CI does")
def test_the_real_pipeline_runs_on_workers(tmp_path, servers, webhook, monkeypatch):
    with closing(Cluster(tmp_path, servers, "real")) as cluster:
        cluster.env |= {"T2F_WEBHOOK_URL": webhook[0], "MLFLOW_SYSTEM_METRICS_SAMPLING_INTERVAL": "0.5"}
        workspace = create_tiny_workspace(cluster)
        cluster.share_workspace(workspace)
        for pool in ("cpu", "gpu"):  # neither has a checkout, as in compose.yaml
            (tmp_path / f"t2f-{pool}").mkdir()
            cluster.start_service(pool, f't2f worker {pool} --git-url "$GIT_URL"', f"t2f-{pool}")
        run = cluster.start_run()
        state = cluster.wait_for_final_state(run, 3600)
        assert state["type"] == "COMPLETED", state["message"]
        notification = wait_for_notification(cluster, webhook, event="champion.changed")
        second_run = cluster.start_run()
        assert cluster.wait_for_final_state(second_run)["type"] == "COMPLETED"
        assert cluster.read_stage_runs(second_run) == []

    monkeypatch.chdir(workspace)
    stages = [(name, stage.pool, "Completed") for name, stage in read_graph([]).items() if name != "link"]
    # A busy SQLite database can refuse a submission, which is then retried.
    assert [row for row in cluster.read_stage_runs(run) if row[2] != "Crashed"] == sorted(stages)
    artifacts = cluster.read_artifacts(run)
    expected_keys = ("test-metrics", "registry", "tables-mappers", "tables-table4", "faces-paper")
    assert {f"real-{key}" for key in expected_keys} <= artifacts.keys()
    assert decode_image(artifacts["real-faces-flow"]).width >= 64
    champion = cluster.call_mlflow("2.0/mlflow/registered-models/alias?name=t2f&alias=champion")["model_version"]
    assert (notification["workspace"], notification["new_version"]) == ("real", int(champion["version"]))
    assert not servers.call_mlflow("2.0/mlflow/registered-models/search").get("registered_models")
    runs = {run["run_name"]: run for run in cluster.read_mlflow_runs()}
    assert "system/cpu_utilization_percentage" in {metric["key"] for metric in runs["evaluate@flow"]["metrics"]}
    assert {key.split("/")[4] for key in cluster.list_stored_keys("real/checkpoints")} == {
        "train_mapper@flow",
        "train_mapper@paper",
    }
    assert check_fresh_clone(cluster) >= runs.keys() >= {"train_text", "evaluate@flow"}


def delete_pools(cluster):
    for pool in cluster.call_api("work_pools/filter", {}):
        cluster.call_api(f"work_pools/{pool['name']}", method="DELETE")


def start_kubernetes_workers(cluster):
    """Follow docs/containers.md on a new API server, and start the workers of kubernetes.yaml. Returns the server."""
    api_server = ApiServer(cluster)
    names = ("PREFECT_API_AUTH_STRING", "MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD")
    credentials = {name: value for name, value in cluster.env.items() if name in names or name.startswith("AWS_")}
    for manifest in [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}},
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "t2f"}, "stringData": credentials},
        *yaml.safe_load_all((ROOT / "flows/kubernetes.yaml").read_bytes()),
    ]:
        created = api_server.create_object(manifest)
    pod = created["spec"]["template"]["spec"]
    overrides = {
        "KUBECONFIG": str(api_server.write_kubeconfig(pod["serviceAccountName"])),
        "PREFECT_API_URL": cluster.env["PREFECT_API_URL"],
        "PREFECT_WORKER_QUERY_SECONDS": "3",
    }
    for container in pod["containers"]:
        api_server.run_container(container["name"], container, **overrides)
    return api_server


@requires_api_server
def test_kubernetes_jobs_run_stages_and_an_evicted_one_is_resubmitted(tmp_path, servers, request):
    delete_pools(servers)
    request.addfinalizer(lambda: delete_pools(servers))
    with closing(Cluster(tmp_path, servers, "jobs")) as cluster:
        cluster.env["REGISTRY"] = "registry.example.com"
        workspace = create_tiny_workspace(cluster)
        cluster.share_workspace(workspace, read_documented_commands("Kubernetes", "containers.md")[1])
        api_server = start_kubernetes_workers(cluster)
        run = cluster.start_run(targets=["concepts"])
        jobs, evicted_names = {}, []

        def run_jobs_until_finished():
            for job in api_server.list_jobs():
                name = job["metadata"]["name"]
                if name not in jobs:
                    jobs[name] = job
                    api_server.run_container(name, job["spec"]["template"]["spec"]["containers"][0])
                    cluster.finite_services.add(name)
            if not evicted_names and ("ingest", "cpu", "Running") in cluster.read_stage_runs(run):
                evicted_names.extend(name for name in jobs if name.startswith("ingest-"))
                cluster.processes[evicted_names[0]].terminate()
            state = cluster.call_api(f"flow_runs/{run}")["state"]
            return state["type"] in ("COMPLETED", "FAILED", "CRASHED") and state

        state = cluster.wait_until(run_jobs_until_finished, 1800)
        assert state["type"] == "COMPLETED", state["message"]
        assert [cluster.processes[name].wait(120) for name in jobs] == [0] * 6

    stage_pools = {"code": "cpu", "concepts": "gpu", "ingest": "cpu", "split": "cpu"}
    assert cluster.read_stage_runs(run) == [(name, pool, "Completed") for name, pool in stage_pools.items()]
    cluster.run_script("git pull -q; dvc pull -q concepts; test -s artifacts/concepts/manifest.json", workspace)
    assert PASSWORD not in json.dumps([jobs, cluster.read_deployment()])
    containers = {name.split("-")[0]: job["spec"]["template"]["spec"]["containers"][0] for name, job in jobs.items()}
    assert containers["concepts"]["image"] == "registry.example.com/t2f:cuda"
    assert containers["concepts"]["resources"] == {
        "requests": {"cpu": "4", "memory": "16Gi", "ephemeral-storage": "60Gi", "nvidia.com/gpu": "1"},
        "limits": {"memory": "16Gi", "nvidia.com/gpu": "1"},
    }
    assert containers["split"]["image"] == "registry.example.com/t2f:cpu"
    assert containers["split"]["resources"]["requests"] == {"cpu": "1", "memory": "3Gi", "ephemeral-storage": "40Gi"}
