"""What `doctor` checks for the docker backend."""

import shutil

from vercel_eval.backends.docker.client import capacity
from vercel_eval.backends.doctor import Diagnosis, DoctorCheck
from vercel_eval.backends.protocol import GB, Settings


async def _examine(settings: Settings, diagnosis: Diagnosis) -> None:
    diagnosis.installed["docker"] = shutil.which("docker") or "not found"
    engine = await capacity()
    size = f"{engine.cpus} CPUs and {engine.memory / GB:.1f} GB"
    diagnosis.installed["engine"] = f"answers, with {size}"


DOCTOR_CHECK = DoctorCheck(_examine)
