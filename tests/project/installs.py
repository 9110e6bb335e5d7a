"""Installs of the project outside its checkout."""

import subprocess
import sys
import sysconfig
import venv


def install(requirement, folder):
    """A new environment that holds `requirement`. It borrows the dependencies of the present one, since torch is
    slow to install, but not its link to the checkout: a path added by a .pth file has no .pth files read.
    """
    venv.create(folder, symlinks=True)
    python = folder / "bin/python"
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--python", python]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", requirement], check=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    origin = subprocess.check_output([python, "-I", "-c", "import worker; print(worker.__file__)"], text=True)
    assert origin.startswith(str(folder))
    return folder / "bin"
