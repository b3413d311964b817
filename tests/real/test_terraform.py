"""Real Terraform: the AWS module against moto, the Google one against a mock provider."""

import json
import os
import shutil
import subprocess
import sys
from base64 import b64encode
from hashlib import sha256
from pathlib import Path

import boto3
import pytest
from msgspec.structs import replace

import cartcast
from cartcast.deploy.history import deployed_history
from tests.functions.serving import KEY, free_port, ga4, keyed_app, send, stored
from tests.real.function_parts import part, started
from tests.support import REPO, configure

REGION = "eu-west-1"
PROVIDER = """
provider "aws" {{
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  endpoints {{
    cloudwatch = "{0}"
    dynamodb   = "{0}"
    iam        = "{0}"
    lambda     = "{0}"
    logs       = "{0}"
    sns        = "{0}"
    sts        = "{0}"
  }}
}}
"""


def run(folder, program, *arguments):
    command = [part("terraform", f"bin/{program}"), *arguments]
    options = {"env": os.environ | {"TF_CLI_ARGS": "-no-color", "TF_INPUT": "0"}, "timeout": 600}
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-6000:]
    return done.stdout


def init(folder):
    run(folder, "terraform", "init", f"-plugin-dir={part('terraform', 'plugins')}")


@pytest.fixture
def sources(tmp_path):
    return shutil.copytree(REPO / "terraform", tmp_path / "terraform")


@pytest.fixture
def moto(tmp_path, monkeypatch):
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    with started(command, tmp_path / "moto.log", port=port):
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        yield f"http://127.0.0.1:{port}"


def test_everything_is_formatted_and_passes_tflint(sources):
    run(sources, "terraform", "fmt", "-check", "-recursive")
    folders = {file.parent for file in sources.rglob("*.tf")}
    assert len(folders) == 6
    for folder in folders:
        run(folder, "tflint")


@pytest.mark.parametrize("example", ["aws-one", "gcp-one"])
def test_the_examples_for_one_merchant_are_valid(sources, example):
    init(sources / "examples" / example)
    assert "valid" in run(sources / "examples" / example, "terraform", "validate")


def test_the_google_module_passes_its_tests(sources):
    init(sources / "modules/gcp")
    assert "4 passed, 0 failed" in run(sources / "modules/gcp", "terraform", "test")


def test_what_package_writes_for_google_applies_to_a_mock(copied, tmp_path):
    configure(copied, '[deployment]\nproject = "tea-shop"\nregion = "europe-west3"')
    folder = tmp_path / "deploy"
    copied.package("gcp", folder / "tea.zip", terraform=True)
    (folder / "mock.tftest.hcl").write_text(
        'mock_provider "google" {}\nrun "apply" {\n assert {\n'
        ' condition = join(",", keys(output.urls)) == "copied"\n error_message = "No URL."\n }\n}\n'
    )
    init(folder)
    run(folder, "terraform", "validate")
    assert "1 passed, 0 failed" in run(folder, "terraform", "test")


def test_two_merchants_on_aws_from_apply_to_destroy(copied, moto, tmp_path, monkeypatch):
    monkeypatch.setenv("CARTCAST_KEY", KEY)
    tea, pots = copied, cartcast.Shop(shutil.copytree(copied.path, tmp_path / "pots"))
    configure(pots, f'[deployment]\nregion = "{REGION}"\nreserve_instances = false')
    configure(
        tea,
        f'[deployment]\nname = "tea"\nregion = "{REGION}"\nhistory = "dynamodb"\n'
        'alarm_email = "ops@shop.example"\nlog_days = 7\nmax_instances = 3',
    )
    folder = tmp_path / "deploy"
    zips = {"tea": folder / "tea.zip", "pots": folder / "pots.zip"}
    tea.package("aws", zips["tea"], terraform=True)
    pots.package("aws", zips["pots"])
    (folder / "moto.tf").write_text(PROVIDER.format(moto))
    functions, iam, tables, logs, alarms, topics = (
        boto3.client(service, REGION)
        for service in ("lambda", "iam", "dynamodb", "logs", "cloudwatch", "sns")
    )

    def apply():
        output = run(folder, "terraform", "apply", "-auto-approve")
        for name, file in zips.items():
            deployed = functions.get_function_configuration(FunctionName=f"cartcast-{name}")
            assert deployed["CodeSha256"] == b64encode(sha256(file.read_bytes()).digest()).decode()
            assert deployed["Role"].endswith(f"/cartcast-{name}")
        return output

    def everything():
        return {
            "functions": [each["FunctionName"] for each in functions.list_functions()["Functions"]],
            "roles": [role["RoleName"] for role in iam.list_roles()["Roles"]],
            "tables": tables.list_tables()["TableNames"],
            "logs": sorted(g["retentionInDays"] for g in logs.describe_log_groups()["logGroups"]),
            "alarms": alarms.describe_alarms()["MetricAlarms"],
            "topics": topics.list_topics()["Topics"],
        }

    init(folder)
    apply()
    made = everything()
    assert (made["tables"], made["logs"], len(made["alarms"])) == (["cartcast-tea"], [7, 30], 4)
    cap = functions.get_function_concurrency(FunctionName="cartcast-tea")
    assert cap["ReservedConcurrentExecutions"] == 3
    expiry = tables.describe_time_to_live(TableName="cartcast-tea")["TimeToLiveDescription"]
    assert expiry == {"TimeToLiveStatus": "ENABLED", "AttributeName": "expires"}
    for name, count in {"cartcast-tea": 2, "cartcast-pots": 1}.items():
        rights = iam.get_role_policy(RoleName=name, PolicyName=name)["PolicyDocument"]["Statement"]
        assert [name in right["Resource"] for right in rights] == [True] * count
        assert len(json.loads(functions.get_policy(FunctionName=name)["Policy"])["Statement"]) == 2
    history = replace(deployed_history(tea), timeout_s=60)
    assert send(keyed_app(tea.scorer(), history), ga4(0))["history"] == "ok"
    assert "No changes" in run(folder, "terraform", "plan", "-detailed-exitcode")

    first, bundle = zips["tea"].read_bytes(), tea.versions.read()
    tea.versions.save(replace(bundle, info=replace(bundle.info, version="newer")))
    tea.versions.promote("newer")
    tea.package("aws", zips["tea"])
    assert "0 added, 1 changed, 0 destroyed" in apply()
    assert len(stored(history)) == 1
    # So going back is one more such update.
    back = tea.package("aws", zips["tea"], version=bundle.info.version)
    assert Path(back.path).read_bytes() == first

    run(folder, "terraform", "destroy", "-auto-approve")
    assert not any(everything().values())
