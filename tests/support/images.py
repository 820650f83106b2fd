"""The images' commands, run on this machine. Images of one `root` share its folders as volumes."""

import json
import os
import re
import shlex
import shutil
import site
import venv
from contextlib import contextmanager
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement

from tests.support.deployment import ROOT, tool
from tests.support.services import require

_VOLUMES = ("/tmp", "/etc/abo", "/data")
_PASSED = "EMULATOR|NO_GCE|JAVA_HOME"
_PROGRAM = "#!{python}\nfrom abo.cli import main\nmain()\n"


class Image:
    """A Dockerfile's variables and commands."""

    def __init__(self, name, root):
        self.name, self.root = name, root
        for volume in _VOLUMES:
            (folder := root / volume[1:]).mkdir(parents=True, exist_ok=True)
            folder.chmod(0o777)
        text = (ROOT / name / "Dockerfile").read_text().replace("\\\n", "")
        self._final = final = text.rpartition("\nFROM ")[2]
        pairs = " ".join(re.findall("^ENV (.*)", final, re.M)).replace("$PATH", os.defpath)
        self.variables = dict(pair.split("=", 1) for pair in self.inside(pairs).split())
        self.entrypoint, self.command = (
            json.loads(match[1]) if (match := re.search(f"^{word} (.*)", final, re.M)) else []
            for word in ("ENTRYPOINT", "CMD")
        )

    def inside(self, text):
        """The text, with its paths as the image's processes see them."""
        return text

    def write(self, path, text):
        (self.root / path[1:]).write_text(text)

    def process(self, words, variables=None, user=None):
        """Arguments for `subprocess`. Of this process's variables, only the services' pass."""
        passed = {name: value for name, value in os.environ.items() if re.search(_PASSED, name)}
        variables = passed | self.variables | (variables or {})
        return {"args": words, "env": variables, "cwd": self.root / "tmp", "text": True}


class LinkedImage(Image):
    """Has exactly the image's packages, as links into this environment, so it is made at once."""

    def __init__(self, name, root):
        super().__init__(name, root)
        # Bytecode and kernels are shared with the tests, and need not be compiled again.
        for variable in ("NUMBA_CACHE_DIR", "PYTHONPYCACHEPREFIX"):
            self.variables.pop(variable, None)
        self.variables["NUMBA_BOUNDSCHECK"] = os.environ["NUMBA_BOUNDSCHECK"]
        venv.create(folder := Path(self.inside("/opt/abo")), symlinks=True)
        (program := folder / "bin/abo").write_text(_PROGRAM.format(python=folder / "bin/python"))
        program.chmod(0o755)
        (packages,) = map(Path, site.getsitepackages([str(folder)])[:1])
        sources = [ROOT, *(path.parent for path in ROOT.glob("*/abo_*"))]
        (packages / "abo.pth").write_text("\n".join(map(str, sources)))
        (metadata,) = Path(site.getsitepackages()[0]).glob("abo_recommender-*.dist-info")
        (packages / metadata.name).symlink_to(metadata)
        for line in tool(ROOT / "infra/images/install", name, "--list").splitlines():
            if not (wanted := Requirement(line)).marker or wanted.marker.evaluate():
                _link(distribution(wanted.name), packages)
        for source, target in re.findall(r"^COPY (\w\S+) (\S+)$", self._final, re.M):
            (file := Path(self.inside(target))).parent.mkdir(exist_ok=True)
            shutil.copy(ROOT / source, file)

    def inside(self, text):
        text = re.sub(r"(?<![\w/])/(tmp|etc/abo|data)\b", rf"{self.root}\g<0>", text)
        return re.sub(r"(?<![\w/])/opt\b", rf"{self.root / self.name}\g<0>", text)


def _link(package, packages):
    """Link a package's folders. Only namespaces, such as `google`, are shared between packages."""
    files = {file.parts for file in package.files if file.parts[0] != ".."}
    owned = set()
    for parts in files:
        depths = (n for n in range(1, len(parts)) if (*parts[:n], "__init__.py") in files)
        owned.add(Path(*parts[: next(depths, len(parts))]))
    for path in owned:
        if not os.path.lexists(packages / path):
            (packages / path).parent.mkdir(parents=True, exist_ok=True)
            (packages / path).symlink_to(package.locate_file(path))


class BuiltImage(Image):
    """What `tests/services/build-images` made, run read-only and as a plain user. Needs root."""

    def __init__(self, name, root, files):
        super().__init__(name, root)
        self._files, self._user = files, re.search("^USER (.*)", self._final, re.M)[1]
        self.mounts = {volume: root / volume[1:] for volume in _VOLUMES}
        self.mounts |= {path: path for path in ("/dev", "/proc", "/sys", "/etc/hosts")}

    def process(self, words, variables=None, user=None):
        steps = [["mount", "--bind", "-o", "ro", self._files, self._files]]
        for target, source in self.mounts.items():
            if not (place := self._files / target[1:]).exists():
                place.mkdir(parents=True) if Path(source).is_dir() else place.touch()
            steps.append(["mount", "--rbind", source, place])
        script = " && ".join(shlex.join(map(str, step)) for step in steps)
        enter = [shutil.which("chroot"), f"--userspec={user or self._user}", self._files]
        # Unlike sh, Bash passes on variables that have a dot in their name.
        start = [shutil.which("unshare"), "--mount", "bash", "-c", f'{script} && exec "$@"', "-"]
        return super().process([*start, *enter, "env", "--chdir=/tmp", *words], variables)


@contextmanager
def built_image(name, root):
    require(shutil.which("buildah"), "Buildah")
    container = tool("buildah", "from", "--pull-never", f"localhost/abo-test/{name}").strip()
    try:
        yield BuiltImage(name, root, Path(tool("buildah", "mount", container).strip()))
    finally:
        tool("buildah", "rm", container)
