"""The published JSON Schemas that the models give: all but the contract's. Run as a module, it writes them."""

import json
from pathlib import Path

from pipeline.core.checkpoint import Checkpoint
from pipeline.core.lease import RecordState
from pipeline.core.manifest import CaseManifest
from pipeline.core.rollouts import Measurement, Rollout

FOLDER = Path(__file__).parents[2] / "schemas"
MODELS = {
    "checkpoint.v3": Checkpoint,
    "rollout.v1": Rollout,
    "roster.v1": CaseManifest,
    "record-state.v1": RecordState,
    "measurement.v1": Measurement,
}


def generated():
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {f"{name}.json": dialect | model.model_json_schema() for name, model in MODELS.items()}


def published(name):
    return json.loads((FOLDER / name).read_text())


if __name__ == "__main__":
    for name, schema in generated().items():
        (FOLDER / name).write_text(json.dumps(schema, indent=2) + "\n")
