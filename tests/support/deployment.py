"""What Terraform, Helm and the Dockerfiles would start, started on this machine."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from tests.support.servers import Server
from tests.support.services import SERVICES, require

ROOT = Path(__file__).parents[2]
CHART = ROOT / "infra/helm"
_PATH = os.pathsep.join([str(SERVICES / "bin"), str(ROOT / ".tools/bin"), os.environ["PATH"]])


def tool(name, *words, variables=None, **options):
    require(program := shutil.which(name, path=_PATH), name)
    variables = os.environ | {"CHECKPOINT_DISABLE": "1"} | (variables or {})
    options = {"cwd": ROOT, "env": variables, "text": True, "capture_output": True} | options
    done = subprocess.run([program, *words], **options)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr
    return done.stdout


def terraform(folder, *words):
    """On a copy, which keeps the lock file and providers out of the checkout."""
    for subfolder in ("infra", "abo"):
        shutil.copytree(
            ROOT / subfolder, folder / subfolder, ignore=shutil.ignore_patterns(".terraform*")
        )
    plugins = [f"-plugin-dir={path}" for path in SERVICES.glob("plugins")]
    tool("terraform", "init", "-backend=false", *plugins, cwd=folder / "infra/terraform")
    return tool("terraform", *words, cwd=folder / "infra/terraform")


def mock_deployments(folder):
    """By the name of each of Terraform's tests: its outputs, and its resources by address."""
    states = {}
    for line in map(json.loads, terraform(folder, "test", "-json", "-verbose").splitlines()):
        if state := line.get("test_state"):
            found = {name: output["value"] for name, output in state["outputs"].items()}
            found |= {
                resource["address"]: resource["values"]
                for resource in state["root_module"]["resources"]
            }
            states[line["@testrun"]] = found
    return states


def rendered(values, folder):
    """The chart's manifests by kind and name, once they have passed strict validation."""
    (given := folder / "values.yaml").write_text(values)
    tool("helm", "lint", "--strict", CHART, "--values", given)
    text = tool("helm", "template", "abo", CHART, "--namespace=abo", "--values", given)
    (folder / "manifests.yaml").write_text(text)
    tool("kubernetes-validate", "--strict", folder / "manifests.yaml")
    return {
        (manifest["kind"], manifest["metadata"]["name"]): manifest
        for manifest in yaml.safe_load_all(text)
        if manifest
    }


class Image:
    """A Dockerfile's packages, variables and command, with a folder for its file system.

    abo itself is linked, not copied, so that it need not compile its kernels again.
    """

    def __init__(self, reference, root):
        self.root = root / (name := reference.rpartition("/")[2].partition(":")[0])
        text = (ROOT / name / "Dockerfile").read_text().replace("\\\n", "")
        build, final = text.rsplit("\nFROM ", 1)
        if not self.root.exists():
            (self.root / "tmp").mkdir(parents=True)
            _, *install = shlex.split(re.search("^RUN (uv .*)", build, re.M)[1])
            place = {"UV_PROJECT_ENVIRONMENT": self.inside("/opt/abo")}
            tool("uv", *install, "--python", sys.executable, variables=place)
        for source, target in re.findall(r"^COPY (\w\S+) (\S+)$", final, re.M):
            self.write(target, (ROOT / source).read_text())
        pairs = " ".join(re.findall("^ENV (.*)", final, re.M)).replace("$PATH", os.defpath)
        self.variables = dict(pair.split("=", 1) for pair in self.inside(pairs).split())
        self.variables.pop("NUMBA_CACHE_DIR", None)
        self.entrypoint, self.command = (
            json.loads(match[1]) if (match := re.search(f"^{word} (.*)", final, re.M)) else []
            for word in ("ENTRYPOINT", "CMD")
        )

    def inside(self, text):
        return re.sub(r"(?<![\w/])/(opt|tmp|etc/abo|data)\b", rf"{self.root}\g<0>", text)

    def write(self, path, text):
        (file := Path(self.inside(path))).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def process(self, words, variables=None):
        """Arguments for `subprocess`. Of this process's variables, only the services' pass."""
        passed = {n: v for n, v in os.environ.items() if re.search("EMULATOR|NO_GCE|JAVA_HOME", n)}
        variables = passed | self.variables | (variables or {})
        return {"args": words, "env": variables, "cwd": self.root / "tmp", "text": True}


class Pod:
    def __init__(self, manifests, kind, name, root, variables=None):
        spec = manifests[kind, name]["spec"]
        self.spec = spec.get("jobTemplate", {"spec": spec})["spec"]["template"]["spec"]
        (self.container,) = self.spec["containers"]
        self.image = image = Image(self.container["image"], root)
        volumes = {volume["name"]: volume for volume in self.spec["volumes"]}
        for mount in self.container["volumeMounts"]:
            if source := volumes[mount["name"]].get("configMap"):
                for file, text in manifests["ConfigMap", source["name"]]["data"].items():
                    image.write(f"{mount['mountPath']}/{file}", image.inside(text))
        declared = {
            variable["name"]: image.inside(variable["value"]) for variable in self.container["env"]
        }
        self.variables = declared | (variables or {})

    def run(self, *words):
        """The pod's command to its end, or another one as `kubectl exec` would run it."""
        words = words or [*self.image.entrypoint, *map(self.image.inside, self.container["args"])]
        process = self.image.process(words, self.variables)
        return subprocess.run(**process, check=True, stdout=subprocess.PIPE).stdout.strip()

    @contextmanager
    def running(self):
        """Gives its first line. A server stays on loopback, and still asks for keys."""
        local = {"--host=0.0.0.0": "--host=127.0.0.1", "--port=8000": "--port=0"}
        local["--metrics-port=9000"] = "--metrics-port=0"
        words = [
            *self.image.entrypoint,
            *(local.get(argument, argument) for argument in self.container["args"]),
        ]
        options = self.image.process(words, self.variables | {"ABO_SERVE__OPEN_READS": "false"})
        with subprocess.Popen(**options, stdout=subprocess.PIPE) as self.process:
            try:
                yield self.process.stdout.readline()
            finally:
                self.process.terminate()
        assert self.process.returncode == 0

    @contextmanager
    def serving(self):
        with self.running() as line:
            url = urlsplit(line.split()[2].rstrip("."))
            yield Server(self.process, url.hostname, url.port)

    def probe(self, server, kind):
        return server.request(self.container[f"{kind}Probe"]["httpGet"]["path"])[0]
