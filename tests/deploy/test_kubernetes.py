import copy
import json
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from tests.deploy.files import DEPLOY, documents
from tests.java import compiled
from tests.programs import program
from turnfold.local.java import classpath, java
from turnfold.streams.configuration import KAFKA_VARIABLES, KEYS
from turnfold.streams.kafka import topics
from turnfold.streams.kafka.cluster import Cluster
from turnfold.streams.settings import Settings

STRIMZI = ("io.strimzi:api:0.51.0",)  # It has the v1 resources, and later ones need Java 21.


@pytest.fixture(scope="module")
def built():
    command = [program("kustomize"), "build", DEPLOY / "kubernetes"]
    return list(yaml.safe_load_all(subprocess.check_output(command)))


def of_group(resources, group):
    found = [resource for resource in resources if resource["apiVersion"].startswith(group)]
    assert found
    return found


def test_built_in_resources_fit_their_schemas(built):
    custom = of_group(built, "kafka.strimzi.io/") + of_group(built, "keda.sh/")
    built_in = [resource for resource in built if resource not in custom]
    assert {"StatefulSet", "PodDisruptionBudget"} <= {resource["kind"] for resource in built_in}
    for resource in built_in:
        kubernetes_validate.validate(resource, "1.33", strict=True)


def test_keda_resources_fit_their_schemas(built):
    from cloudcoil.models.keda import v1alpha1

    for resource in of_group(built, "keda.sh/"):
        model = getattr(v1alpha1, resource["kind"]).model_validate(resource)
        # The model drops fields that it does not know.
        assert model.model_dump(by_alias=True, exclude_unset=True) == resource


def test_strimzi_resources_fit_its_own_model(built):
    resources = of_group(built, "kafka.strimzi.io/")
    misspelt = copy.deepcopy(resources[0])
    misspelt["spec"]["partitons"] = 1
    check = compiled(Path(__file__).with_name("StrimziCheck.java"), classpath(*STRIMZI))
    answers = subprocess.check_output(
        [java(), "-cp", check, "StrimziCheck"], input=json.dumps([*resources, misspelt]), text=True
    ).splitlines()
    assert answers[:-1] == ["ok"] * len(resources)
    assert "partitons" in answers[-1]


def test_the_topics_are_those_that_turnfold_would_create():
    cluster = Cluster(Settings("unused:9092"))
    in_sync = {"min.insync.replicas": str(topics.min_in_sync(topics.REPLICAS))}
    wanted = {
        spec.name: (spec.partitions, topics.REPLICAS, spec.config | in_sync)
        for spec in (topics.spec(cluster, name, topics.DEFAULT_LAYOUT) for name in topics.CONFIGS)
    }
    written = {
        topic["metadata"]["name"]: (
            topic["spec"]["partitions"],
            topic["spec"]["replicas"],
            {key: json.dumps(value).strip('"') for key, value in topic["spec"]["config"].items()},
        )
        for topic in documents("kubernetes/topics.yaml")
    }
    assert written == wanted


def test_every_secret_and_setting_that_a_pod_names_exists(built):
    users = {resource["metadata"]["name"] for resource in built if resource["kind"] == "KafkaUser"}
    (config,) = (resource for resource in built if resource["kind"] == "ConfigMap")
    specs = [each["spec"].get("jobTemplate", each)["spec"] for each in built if "spec" in each]
    pods = [spec["template"]["spec"] for spec in specs if "template" in spec]
    assert len({tuple(pod["containers"][0]["args"]) for pod in pods}) == 3
    for (container,) in (pod["containers"] for pod in pods):
        assert container["envFrom"] == [{"configMapRef": {"name": config["metadata"]["name"]}}]
        env = {variable["name"]: variable for variable in container["env"]}
        user = env["TURNFOLD_KAFKA_SASL_USERNAME"]["value"]
        assert user in users
        assert env["TURNFOLD_KAFKA_SASL_PASSWORD"]["valueFrom"]["secretKeyRef"]["name"] == user
        for name in (env.keys() | config["data"].keys()) - {"POD_NAME"}:
            assert name.startswith(KAFKA_VARIABLES) or name.removeprefix("TURNFOLD_").lower() in KEYS
